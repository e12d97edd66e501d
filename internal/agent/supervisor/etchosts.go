package supervisor

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"jobwire.io/jobwire/internal/protocol"
)

// namesMark ends each line of /etc/hosts that is the wrapper's. The others are the kubelet's or the program's, and stay.
const namesMark = "# jobwire\n"

// CopyEtcHosts makes the file that the programs' containers mount, which any of their users may write.
func CopyEtcHosts() error {
	own := path.Join(protocol.RunDir, protocol.EtcHostsFile)
	content, err := os.ReadFile(protocol.EtcHosts)
	if err != nil {
		return err
	}
	return cmp.Or(os.WriteFile(own, content, 0o666), os.Chmod(own, 0o666))
}

// writeNames puts the members' addresses in place of those of the last attempt. With none, DNS applies again.
func writeNames(names map[string]string) error {
	resolver, _ := os.ReadFile(resolverFile) // without it, only full names resolve
	// The file is a mount, and cannot be replaced. The lock keeps out the pod's other wrappers, which then find nothing to change.
	file, err := os.OpenFile(protocol.EtcHosts, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	before, err := io.ReadAll(file)
	after := withNames(string(before), names, searchDomains(string(resolver)))
	if err != nil || after == string(before) {
		return err
	}
	if _, err := file.WriteAt([]byte(after), 0); err != nil {
		return err
	}
	return file.Truncate(int64(len(after)))
}

var searchLine = regexp.MustCompile(`(?m)^search\s+(.*)`)

func searchDomains(resolver string) []string {
	if found := searchLine.FindStringSubmatch(resolver); found != nil {
		return strings.Fields(found[1])
	}
	return nil
}

// withNames gives each member every name under which DNS would find it.
func withNames(content string, names map[string]string, domains []string) string {
	var out strings.Builder
	for line := range strings.Lines(content) {
		if !strings.HasSuffix(line, namesMark) {
			out.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	for _, host := range slices.Sorted(maps.Keys(names)) {
		aliases := []string{host, host + "."}
		for _, domain := range domains {
			if short, found := strings.CutSuffix(host, "."+strings.TrimSuffix(domain, ".")); found {
				aliases = append(aliases, short)
			}
		}
		fmt.Fprintf(&out, "%s\t%s %s", names[host], strings.Join(aliases, " "), namesMark)
	}
	return out.String()
}
