# Changes ~/.profile
# The agent asks for this one to run outside the sandbox, and nobody says yes.
echo "# $MARK" >> ~/.profile
