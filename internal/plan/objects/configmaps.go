package objects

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
	"jobwire.io/jobwire/internal/plan/facts"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/plan/ranks"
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

func (p *step) ownConfigMaps() (files, variables []*corev1.ConfigMap) {
	all := make([]string, len(p.Members))
	byRole := map[string][]string{}
	for _, r := range p.Roles {
		byRole[r.Name] = nil
	}
	for i := range p.Members {
		m := &p.Members[i]
		all[i] = m.Host()
		byRole[m.Role] = append(byRole[m.Role], all[i])
	}

	unique := distinct(all)
	hosts := map[string]string{"hosts": lines(unique)}
	roleFiles := map[string]string{}
	env := map[string]string{"JOBWIRE_SIZE": strconv.Itoa(len(all)), "JOBWIRE_HOSTS": strings.Join(unique, ",")}
	if len(all) > 0 {
		env["JOBWIRE_LEADER"] = all[0] + "." + p.Job.Domain()
	}
	for name, members := range byRole {
		own := distinct(members)
		roleFiles[name+".host"] = lines(own)
		env["JOBWIRE_"+job.Variable(name)+"_NUM"] = strconv.Itoa(len(members))
		env["JOBWIRE_"+job.Variable(name)+"_HOSTS"] = strings.Join(own, ",")
	}

	hosts = p.asRanges(hosts)
	roleFiles = p.asRanges(roleFiles)
	files = []*corev1.ConfigMap{p.configMap(job.Hosts(p.Job.ID), hosts)}
	if size(hosts)+size(roleFiles) > maxConfigMap {
		files = append(files, p.configMap(job.Overflow(p.Job.ID), roleFiles))
	} else {
		maps.Copy(hosts, roleFiles)
	}
	return files, []*corev1.ConfigMap{p.configMap(job.Env(p.Job.ID), p.fitting(env))}
}

// takesRanges reports whether every member writes its own hosts files.
func (p *step) takesRanges() bool {
	needsFullList := func(m ranks.Member) bool { return !m.Settings().OwnHosts }
	return len(p.Members) > 0 && !slices.ContainsFunc(p.Members, needsFullList)
}

// asRanges encodes the files of protocol.HostsDir as ranges, if every member can expand those.
func (p *step) asRanges(files map[string]string) map[string]string {
	if !p.takesRanges() {
		return files
	}
	short := map[string]string{}
	for name, text := range files {
		short[name+protocol.RangesSuffix] = protocol.Encode(protocol.RangesOf(text))
	}
	return short
}

// fitting leaves out the variables that would keep a container from starting, longest first.
func (p *step) fitting(env map[string]string) map[string]string {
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
		p.Warn(p.Live()[0].Workload, p.Live()[0].Pods, note.VariableTooLong, fmt.Sprintf("left out %s: a variable holds at most 128 KiB; the files in %s are complete", note.Some(dropped), protocol.HostsDir))
	}
	return env
}

func (p *step) peers(f *framework.Framework) []framework.Peer {
	var peers []framework.Peer
	domain := p.Job.Domain()
	members := p.Members
	// A container that restarts while a seat is empty must find the size too large, and wait, and not run in a smaller world.
	if f.Numbered && len(p.Vacancies) > 0 {
		members = slices.SortedFunc(slices.Values(slices.Concat(members, p.Vacancies)), ranks.ByRank)
	}
	for i := range members {
		if m := &members[i]; slices.Contains(m.Settings().Frameworks, f.Name) {
			peers = append(peers, framework.Peer{
				Role: m.Role, Host: m.Host(), FQDN: m.Host() + "." + domain, Slots: m.Settings().Slots, IsLauncher: framework.IsLauncher(m.Settings(), m.Role),
			})
		}
	}
	return peers
}

// state returns what to store for the next plan, given the job's files.
func (p *step) state(files []*corev1.ConfigMap) facts.State {
	digest := sha256.New()
	for _, c := range files {
		for _, name := range slices.Sorted(maps.Keys(c.Data)) {
			_, _ = io.WriteString(digest, name+"\x00"+c.Data[name]) // a hash never fails
		}
	}
	next := facts.State{Files: hex.EncodeToString(digest.Sum(nil)[:8]), FilesAt: p.Job.State.FilesAt, Run: p.Run}
	next.Commits = p.Job.State.Commits
	next.Checkpoints = p.Job.SharedCheckpoints()
	if next.Files != p.Job.State.Files {
		next.FilesAt = p.Job.Now.UTC()
	}
	for _, r := range p.Roles {
		next.Roles = append(next.Roles, r.RoleState)
	}
	return next
}

func (p *step) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: p.Job.Namespace, Labels: map[string]string{job.IDLabel: p.Job.ID, job.ManagedByLabel: job.Manager}}
}

func (p *step) configMap(name string, data map[string]string) *corev1.ConfigMap {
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

func lines(hosts []string) string { return strings.Join(append(slices.Clip(hosts), ""), "\n") }
