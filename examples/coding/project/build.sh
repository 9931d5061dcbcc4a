# Stands for a slow build. Lines on standard error are reported as progress.
for stage in fetching compiling linking; do
	echo "$stage" >&2
	sleep 2
done
if ! grep -q "Hello, world" greet.sh; then
	echo 'greet.sh must print "Hello, world"' >&2
	exit 1
fi
echo "build passed"
