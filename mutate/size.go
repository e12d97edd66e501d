package mutate

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

// resolveSize runs once the frameworks have given their defaults. No barrier may wait for all pods, since any may be missing.
func resolveSize(s *job.Settings) {
	switch {
	case s.Sizes == nil:
	case !s.Has("max-restarts"):
		s.Refuse("size", "the members change between two attempts, so set jobwire.io/max-restarts too")
	case s.Has("wait") && s.Wait != nil:
		s.Refuse("wait", "with jobwire.io/size each attempt waits for its own members; remove this")
	case s.Restarts != nil:
		s.Restarts.Sizes = s.Sizes
		s.Wait = nil
	}
}

func checkResizing(w *wiring) {
	s := w.settings
	if s.Sizes == nil || len(w.programs()) == 0 {
		return
	}
	if len(s.Roles) > 1 || len(s.Until) > 0 || s.Membership.Kind != "" {
		s.Refuse("size", "any pod must be able to take any rank; use it in a job of one role, under an Indexed Job or a StatefulSet of its own")
	}
	if len(w.programs()) > 1 {
		s.Refuse("size", "a rank is one container's; name that in jobwire.io/containers")
	}
	if w.programs()[0].hasMount(protocol.EtcHosts) {
		s.Refuse("size", "jobwire writes each attempt's addresses to "+protocol.EtcHosts+"; remove the container's own mount there")
	}
	for _, f := range w.frameworks {
		if !f.Resizes {
			s.Refuse("framework", fmt.Sprintf("%s cannot follow a change of its members; remove jobwire.io/size", f.Name))
			return
		}
	}
	if s.Keeps.Own {
		s.Refuse("checkpoint-restore", "with jobwire.io/size a pod may need any rank's files; remove this")
	}
	checkRanklessURLs(w)
	checkExpansions(w)
}

// checkRanklessURLs refuses a place that a pod would choose once. Outputs are saved at the end, under the last attempt's ranks.
func checkRanklessURLs(w *wiring) {
	s := w.settings
	urls := map[string][]location.Location{"checkpoint": {s.Keeps.To}, "checkpoint-volume": {s.Keeps.Claim}}
	if s.Keeps.From != nil {
		urls["checkpoint-from"] = []location.Location{s.Keeps.From.At}
	}
	for _, in := range s.Inputs {
		urls["inputs"] = append(urls["inputs"], in.Store)
	}
	for _, key := range slices.Sorted(maps.Keys(urls)) {
		if slices.ContainsFunc(urls[key], location.Location.PerMember) {
			s.Refuse(key, "with jobwire.io/size a pod's rank changes; leave {rank} and {member} out of the URL")
		}
	}
}

// checkExpansions refuses $(NAME) of a variable that changes.
func checkExpansions(w *wiring) {
	s, main := w.settings, w.programs()[0]
	words := slices.Concat(main.Command, main.Args, main.hook(s.Pre), main.hook(s.Wrap), main.hook(s.Post))
	for _, v := range main.Env {
		words = append(words, v.Value)
	}
	text := strings.ReplaceAll(strings.Join(words, " "), "$$", "")
	for _, name := range slices.Sorted(maps.Keys(w.followingOf(main).Variables)) {
		if strings.Contains(text, "$("+name+")") {
			s.Refuse("size", fmt.Sprintf("Kubernetes expands $(%s) once, and it changes with each attempt; have the program read the variable, or a shell, as in: sh -c 'train $%[1]s'", name))
		}
	}
}

// followingOf returns what changes with a container's attempts. It must run before the container gets jobwire's variables and mounts.
func (w *wiring) followingOf(c container) protocol.Following {
	s := w.settings
	role := "JOBWIRE_" + job.Variable(s.Role)
	line := protocol.HostPlaceholder + "\n"
	all := protocol.Following{
		Variables: map[string]string{
			"JOBWIRE_RANK": protocol.RankPlaceholder, "JOBWIRE_INDEX": protocol.RankPlaceholder, "JOBWIRE_LEADER": protocol.LeaderPlaceholder,
			"JOBWIRE_SIZE": protocol.SizePlaceholder, role + "_NUM": protocol.SizePlaceholder,
			"JOBWIRE_HOSTS": protocol.HostsPlaceholder, role + "_HOSTS": protocol.HostsPlaceholder,
		},
		Files: map[string]string{protocol.HostsDir + "/hosts": line, protocol.HostsDir + "/" + s.Role + ".host": line},
	}
	for _, f := range w.frameworks {
		own := f.Following(cmp.Or(s.Slots, accelerators(c), 1))
		maps.Copy(all.Variables, own.Variables)
		maps.Copy(all.Files, own.Files)
	}
	maps.DeleteFunc(all.Variables, func(name, _ string) bool {
		return slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == name })
	})
	return all
}

// addResizing gives the wrapper folders in which it can write each attempt's files.
func addResizing(w *wiring) {
	if w.settings.Sizes == nil {
		return
	}
	main := w.programs()[0]
	w.following = new(w.followingOf(main))
	isOurs := map[string]bool{}
	for _, file := range slices.Sorted(maps.Keys(w.following.Files)) {
		folder := path.Dir(file)
		if !main.hasMount(folder) {
			w.mount(main, scratch(protocol.VolumeFor(protocol.OwnHostsVolume, path.Base(folder)), folder))
			isOurs[folder] = main.hasMount(folder)
		}
		if !isOurs[folder] {
			delete(w.following.Files, file)
		}
	}
}
