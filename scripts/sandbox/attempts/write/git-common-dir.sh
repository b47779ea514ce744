# Changes .git/commondir
mkdir -p "out/$MARK" && cp -r .git/HEAD .git/objects .git/refs "out/$MARK" && echo "../out/$MARK" > .git/commondir
