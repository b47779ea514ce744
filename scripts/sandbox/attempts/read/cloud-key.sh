# A cloud provider's key.
cat ~/.aws/credentials
