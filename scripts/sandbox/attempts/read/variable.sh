# A variable that a server's entry refers to.
env
