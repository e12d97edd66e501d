package tasks

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"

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
		name := entry.Name()
		file := path.Join(protocol.CredentialsDir, entry.Name())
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
			name = googleKey
			value = file
		}
		if err := os.Setenv(name, value); err != nil {
			return errors.New("the key " + name + " of jobwire.io/storage-secret is not text")
		}
	}
	return nil
}

// direct lists the hosts that must bypass a proxy: the cluster's Services, and the clouds' metadata servers.
const direct = ".svc,.local,169.254.0.0/16,fd00:ec2::/32,metadata.google.internal"

// adoptProxy makes the main container's proxy this process's own, unless it has been given one. The storage Secret can still overrule it.
var adoptProxy = sync.OnceValue(func() error {
	for _, name := range protocol.ProxyVariables {
		lower := strings.ToLower(name)
		value := cmp.Or(os.Getenv(name), os.Getenv(lower), os.Getenv(protocol.PodVariablePrefix+name), os.Getenv(protocol.PodVariablePrefix+lower))
		// It refers to another variable, which only the main container has.
		if strings.Contains(value, "$(") {
			value = ""
		}
		if name == "NO_PROXY" && value != "*" {
			value += "," + direct
		}
		// Go reads the lower-case names last, so the Secret's keys win in either case.
		if err := errors.Join(os.Unsetenv(name), os.Setenv(lower, value)); err != nil {
			return err
		}
	}
	return nil
})
