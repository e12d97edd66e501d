package download

// freeBytes leaves it to the download to find a full disk.
func freeBytes(string) (free int64, known bool) { return 0, false }
