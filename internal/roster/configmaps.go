package roster

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/job/framework"
	"jobwire.io/jobwire/internal/protocol"
)

const (
	// maxConfigMap is the API server's limit.
	maxConfigMap = 1 << 20
	// maxVariable is Linux's limit on NAME=value. A container with a longer one cannot start.
	maxVariable = 128<<10 - 1
	// maxEnvironment leaves most of Linux's usual 2 MiB to the user's own variables.
	maxEnvironment = 512 << 10
)

// render builds the job's objects. It reports false if there is nobody to build them for, or they cannot fit.
func (p *planner) render() bool {
	if len(p.Members) == 0 && (len(p.State.Roles) == 0 || len(p.live()) == 0) {
		return false
	}
	files, variables := p.ownConfigMaps()
	keyed := false
	for _, f := range framework.Named(p.frameworks()) {
		shared := f.Shared(p.peers(f))
		names := slices.Collect(maps.Keys(shared.Env))
		variables = append(variables, p.configMap(job.Part(job.Env(p.ID), f.Name), p.fitting(shared.Env)))
		if f.FilesDir != "" {
			// Copies of variables give way to the host files, which have no other source.
			if size(shared.Files) > maxConfigMap {
				maps.DeleteFunc(shared.Files, func(name, _ string) bool { return slices.Contains(names, name) })
			}
			files = append(files, p.configMap(job.Part(job.Hosts(p.ID), f.Name), shared.Files))
		}
		keyed = keyed || f.Launches
	}

	for _, c := range slices.Concat([]*corev1.ConfigMap{p.stateConfigMap(files)}, files, variables) {
		if size(c.Data) > maxConfigMap || len(p.Members) > job.MaxMembers {
			p.refuseGrowth(c)
			return false
		}
		p.Objects = append(p.Objects, c)
	}
	if keyed {
		p.Objects = append(p.Objects, &corev1.Secret{ObjectMeta: p.meta(job.Key(p.ID)), Type: corev1.SecretTypeOpaque})
	}
	p.Objects = slices.Concat(p.Objects, p.services(), p.policies())
	for _, r := range p.live() {
		if r.owner.Kind != "" {
			p.Owners = append(p.Owners, r.owner)
		}
	}
	return true
}

func (p *planner) refuseGrowth(c *corev1.ConfigMap) {
	p.Objects = nil
	for _, r := range p.live() {
		p.holdAll(r.pods, RosterTooLarge, fmt.Sprintf(
			"the roster of %d members does not fit: a job has at most %d, and ConfigMap %s would take %d of %d bytes; use shorter names, or split the job",
			len(p.Members), job.MaxMembers, c.Name, size(c.Data), maxConfigMap))
	}
}

func (p *planner) ownConfigMaps() (files, variables []*corev1.ConfigMap) {
	all, byRole := make([]string, len(p.Members)), map[string][]string{}
	for _, r := range p.roles {
		byRole[r.Name] = nil
	}
	for i := range p.Members {
		m := &p.Members[i]
		all[i] = m.Host()
		byRole[m.Role] = append(byRole[m.Role], all[i])
	}

	unique := distinct(all)
	hosts, roleFiles := map[string]string{"hosts": lines(unique)}, map[string]string{}
	env := map[string]string{"JOBWIRE_SIZE": strconv.Itoa(len(all)), "JOBWIRE_HOSTS": strings.Join(unique, ",")}
	if len(all) > 0 {
		env["JOBWIRE_LEADER"] = all[0] + "." + p.domain()
	}
	for name, members := range byRole {
		own := distinct(members)
		roleFiles[name+".host"] = lines(own)
		env["JOBWIRE_"+job.Variable(name)+"_NUM"] = strconv.Itoa(len(members))
		env["JOBWIRE_"+job.Variable(name)+"_HOSTS"] = strings.Join(own, ",")
	}

	files = []*corev1.ConfigMap{p.configMap(job.Hosts(p.ID), hosts)}
	if size(hosts)+size(roleFiles) > maxConfigMap {
		files = append(files, p.configMap(job.Overflow(p.ID), roleFiles))
	} else {
		maps.Copy(hosts, roleFiles)
	}
	return files, []*corev1.ConfigMap{p.configMap(job.Env(p.ID), p.fitting(env))}
}

// fitting leaves out the variables that would keep a container from starting, longest first.
func (p *planner) fitting(env map[string]string) map[string]string {
	length := func(name string) int { return len(name) + len("=") + len(env[name]) }
	var dropped []string
	for _, name := range slices.SortedFunc(maps.Keys(env), func(a, b string) int { return cmp.Or(length(b)-length(a), cmp.Compare(a, b)) }) {
		if length(name) <= maxVariable && size(env) <= maxEnvironment {
			break
		}
		delete(env, name)
		dropped = append(dropped, name)
	}
	if len(dropped) > 0 {
		p.warn(p.live()[0], VariableTooLong, fmt.Sprintf("left out %s: a variable holds at most 128 KiB; the files in %s are complete", some(dropped), protocol.HostsDir))
	}
	return env
}

func (p *planner) frameworks() []string {
	var names []string
	for i := range p.Members {
		for _, name := range p.Members[i].settings().Frameworks {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func (p *planner) peers(f *framework.Framework) []framework.Peer {
	var peers []framework.Peer
	domain, members := p.domain(), p.Members
	// A container that restarts while a seat is empty must find the size too large, and wait, and not run in a smaller world.
	if f.Numbered && len(p.vacancies) > 0 {
		members = slices.SortedFunc(slices.Values(slices.Concat(members, p.vacancies)), byRank)
	}
	for i := range members {
		if m := &members[i]; slices.Contains(m.settings().Frameworks, f.Name) {
			peers = append(peers, framework.Peer{Role: m.Role, Host: m.Host(), FQDN: m.Host() + "." + domain, Slots: m.settings().Slots})
		}
	}
	return peers
}

func (p *planner) stateConfigMap(files []*corev1.ConfigMap) *corev1.ConfigMap {
	digest := sha256.New()
	for _, c := range files {
		for _, name := range slices.Sorted(maps.Keys(c.Data)) {
			_, _ = io.WriteString(digest, name+"\x00"+c.Data[name]) // a hash never fails
		}
	}
	p.next = State{Version: stateVersion, Files: hex.EncodeToString(digest.Sum(nil)[:8]), FilesAt: p.State.FilesAt, Run: p.run}
	if p.next.Files != p.State.Files {
		p.next.FilesAt = p.Now.UTC()
	}
	for _, r := range p.roles {
		p.next.Roles = append(p.next.Roles, r.RoleState)
	}
	return p.configMap(StateName(p.ID), map[string]string{stateKey: protocol.Encode(p.next)})
}

func (p *planner) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: p.Namespace, Labels: map[string]string{job.IDLabel: p.ID, job.ManagedByLabel: job.Manager}}
}

func (p *planner) configMap(name string, data map[string]string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: p.meta(name), Data: data}
}

func size(data map[string]string) int {
	total := 0
	for key, value := range data {
		total += len(key) + len(value)
	}
	return total
}

func distinct(hosts []string) []string {
	seen := make(map[string]bool, len(hosts))
	return slices.DeleteFunc(slices.Clone(hosts), func(host string) bool {
		repeated := seen[host]
		seen[host] = true
		return repeated
	})
}

func lines(hosts []string) string {
	if len(hosts) == 0 {
		return ""
	}
	return strings.Join(hosts, "\n") + "\n"
}
