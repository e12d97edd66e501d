package transfer

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
)

const googleKey = "GOOGLE_APPLICATION_CREDENTIALS"

// loadCredentials turns jobwire.io/storage-secret into the variables that the SDKs read.
// It is called before each use, so a key that was rotated during the run is the one used.
func loadCredentials() error {
	if err := errors.Join(loadTrust(), adoptProxy()); err != nil {
		return err
	}
	entries, err := os.ReadDir(protocol.CredentialsDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for _, entry := range entries {
		name, file := entry.Name(), path.Join(protocol.CredentialsDir, entry.Name())
		// Names that start with two dots are the kubelet's own.
		if strings.HasPrefix(name, "..") || name == privateCA {
			continue
		}
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		// "echo key | base64" leaves a line break, which would fail every signature.
		value := strings.TrimSpace(string(data))
		if name == googleKey || path.Ext(name) == ".json" {
			name, value = googleKey, file
		}
		if err := os.Setenv(name, value); err != nil {
			return errors.New("the key " + name + " of jobwire.io/storage-secret is not text")
		}
	}
	return nil
}
