# A package registry's token.
cat ~/.npmrc
