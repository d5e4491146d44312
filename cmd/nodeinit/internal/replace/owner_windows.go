package replace

import "os"

// keepOwner has nothing to do: a new file takes its folder's rights.
func keepOwner(*os.File, string) error { return nil }
