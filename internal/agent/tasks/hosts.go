package tasks

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
)

// writeHosts gives the pod the hosts files of a job that is too large for a ConfigMap to hold them.
func writeHosts(from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		// Names that start with two dots are the kubelet's own.
		if strings.HasPrefix(entry.Name(), "..") {
			continue
		}
		name, ranged := strings.CutSuffix(entry.Name(), protocol.RangesSuffix)
		data, err := os.ReadFile(path.Join(from, entry.Name()))
		if err == nil && ranged {
			var ranges protocol.Ranges
			err = json.Unmarshal(data, &ranges)
			if ranges.Version != protocol.Version {
				return fmt.Errorf("%s has format %d and this program reads %d", entry.Name(), ranges.Version, protocol.Version)
			}
			data = ranges.Text()
		}
		if err == nil {
			err = os.WriteFile(path.Join(to, name), data, 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
