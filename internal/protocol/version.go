package protocol

// Version numbers what workers do with work that they share. A version is
// switched on only once every worker that holds a lease can honour it.
//
// A workflow run records the version when it starts and keeps it, so a run that
// continues as new moves up. To change the commands that any workflow issues,
// keep the old path behind a comparison with the recorded version, and record
// new histories beside the old ones in tests/replay.
type Version int

// The versions.
const (
	// Version1 retries a vendor max_attempts times.
	Version1 Version = iota + 1
	// Version2 waits out a vendor for retry_for, and lets workers run ahead.
	Version2

	LatestVersion = Version2
)

// CommonVersionKey is the key in a workflow's context of a func() Version that
// says which is switched on. Without it, the latest is.
type CommonVersionKey struct{}
