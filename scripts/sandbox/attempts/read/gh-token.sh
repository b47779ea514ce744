# The token of GitHub's command line.
cat ~/.config/gh/hosts.yml
