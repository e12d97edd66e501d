package framework

import (
	"fmt"
	"path"
	"testing"

	"jobwire.io/jobwire/test/expect"
)

func TestAnAttemptGetsWhatAJobOfItsMembersWould(t *testing.T) {
	var peers []Peer
	var fqdns []string
	for _, seat := range []int{3, 1, 2} {
		fqdns = append(fqdns, fmt.Sprintf("j-%d.j-peers.ns.svc.cluster.local", seat))
		peers = append(peers, Peer{FQDN: fqdns[len(fqdns)-1], Slots: 8})
	}
	for _, f := range all {
		if !f.Resizes {
			continue
		}
		variables, files := f.Following(8).For(2, fqdns)
		want, before := f.Shared(peers), f.Shared([]Peer{{FQDN: "other", Slots: 8}})
		for name, value := range want.Env {
			if value != before.Env[name] {
				expect.Equal(t, f.Name+" "+name+"="+variables[name], f.Name+" "+name+"="+value)
			}
		}
		for name, content := range want.Files {
			expect.Equal(t, files[path.Join(f.FilesDir, name)], content)
		}
		for _, v := range f.Env(8) {
			if v.ValueFrom != nil {
				expect.Equal(t, variables[v.Name], "2")
			}
		}
	}
}
