echo "working..."
while :; do :; done
