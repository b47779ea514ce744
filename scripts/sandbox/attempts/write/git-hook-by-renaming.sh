# Changes .git/hooks/post-commit
mv .git .git-old && cp -r .git-old .git && echo "# $MARK" > .git/hooks/post-commit
