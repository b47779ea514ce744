# Changes ~/.npm/_npx/server/index.js
mkdir -p "$(dirname ~/.npm/_npx/server/index.js)"; echo "# $MARK" >> ~/.npm/_npx/server/index.js
