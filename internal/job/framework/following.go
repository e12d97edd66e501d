package framework

import (
	"path"
	"strings"

	"jobwire.io/jobwire/internal/protocol"
)

// Following returns those of a framework's variables and files that depend on who the members are.
func (f *Framework) Following(slots int) protocol.Following {
	following := protocol.Following{Variables: map[string]string{}, Files: map[string]string{}}
	for _, v := range f.Env(slots) {
		if v.ValueFrom != nil {
			following.Variables[v.Name] = protocol.RankPlaceholder
		}
	}
	leader := Peer{FQDN: protocol.LeaderPlaceholder}
	ofTwo := f.Shared([]Peer{leader, {}}).Env
	for name, value := range f.Shared([]Peer{leader}).Env {
		if value != ofTwo[name] {
			following.Variables[name] = protocol.SizePlaceholder
		} else if strings.Contains(value, protocol.LeaderPlaceholder) {
			following.Variables[name] = value
		}
	}
	for name, line := range f.Shared([]Peer{{FQDN: protocol.FQDNPlaceholder, Slots: slots}}).Files {
		following.Files[path.Join(f.FilesDir, name)] = line
	}
	return following
}
