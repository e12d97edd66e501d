package protocol

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// LineupsPath is the manager's route for a LineupsQuestion, which it answers with a LineupsAnswer. It takes the token for AttemptsPath.
const LineupsPath = "/v1/lineups"

// Sizes are the values of jobwire.io/size, in order.
type Sizes []int

// Largest returns zero if there are none.
func (s Sizes) Largest() int { return s.Within(MaxNamed) }

// Within returns the largest for which some pods are enough, or zero.
func (s Sizes) Within(pods int) (size int) {
	for _, listed := range s {
		if listed <= pods {
			size = listed
		}
	}
	return size
}

// String writes them as users do.
func (s Sizes) String() string {
	var spans [][2]int
	for _, size := range s {
		spans = ExtendSpans(spans, size)
	}
	texts := make([]string, len(spans))
	for i, span := range spans {
		texts[i] = strconv.Itoa(span[0])
		if span[1] > span[0] {
			texts[i] = fmt.Sprint(span[0], "-", span[1])
		}
	}
	return strings.Join(texts, ",")
}

// Holder is the pod that has a rank.
type Holder struct {
	// Seat is the rank that the pod was ungated with, which it keeps.
	Seat   int    `json:"seat"`
	PodUID string `json:"pod"`
	// Since is the Serial of the lineups that gave it the rank.
	Since int `json:"since"`
}

// Lineup has the holder of each rank of an attempt. The job's other pods are spares.
type Lineup []Holder

// RankOf returns -1 for a pod that is not in it.
func (l Lineup) RankOf(podUID string) int {
	return slices.IndexFunc(l, func(h Holder) bool { return h.PodUID == podUID })
}

// HasSamePods reports whether each rank has the same pod in both.
func (l Lineup) HasSamePods(other Lineup) bool {
	return slices.EqualFunc(l, other, func(a, b Holder) bool { return a.PodUID == b.PodUID })
}

// Lineups are the only ones whose programs may be running. A coordinator has each recorded before it starts an attempt with it.
type Lineups struct {
	// Serial counts the changes.
	Serial   int    `json:"serial,omitempty"`
	Current  Lineup `json:"current,omitempty"`
	Proposed Lineup `json:"proposed,omitempty"`
}

// Sizing is what the manager keeps for a job with jobwire.io/size.
type Sizing struct {
	// Coordinator is the UID of the pod that it has named, or empty. Term counts the times that it has named one.
	Coordinator string `json:"coordinator,omitempty"`
	Term        int    `json:"term,omitempty"`
	Lineups
	// Gone has the lineups' pods that will run no program again, with true if their kubelets have seen them stop.
	Gone map[string]bool `json:"gone,omitempty"`
}

// LineupsQuestion is a coordinator's. With no Lineups, it only asks what is recorded.
type LineupsQuestion struct {
	Epoch   string   `json:"epoch"`
	Term    int      `json:"term"`
	Lineups *Lineups `json:"lineups,omitempty"`
}

// LineupsAnswer is what is recorded after a question.
type LineupsAnswer struct {
	Sizing Sizing `json:"sizing"`
	Tally  Tally  `json:"tally"`
}

// Answer records a pod's lineups, if it is the coordinator.
func (a *Attempts) Answer(podUID string, question LineupsQuestion) LineupsAnswer {
	s := &a.Sizing
	isCoordinator := podUID == s.Coordinator && question.Term == s.Term
	if isCoordinator && question.Lineups != nil && question.Lineups.Serial > s.Serial {
		s.Lineups = *question.Lineups
	}
	return LineupsAnswer{Sizing: *s, Tally: a.Tally}
}

// Place is a pod's in one attempt of a job with jobwire.io/size. Its wrapper tells its checkpoint sidecar.
type Place struct {
	Attempt int `json:"attempt"`
	Rank    int `json:"rank"`
	// Since has that of each rank's Holder.
	Since []int `json:"since"`
	// Committer is the address of rank 0.
	Committer string `json:"committer"`
}

// Tenure is one pod's time with one rank.
type Tenure struct {
	Rank  int `json:"rank"`
	Since int `json:"since"`
}

// Tenure returns the pod's own.
func (p *Place) Tenure() Tenure { return Tenure{p.Rank, p.Since[p.Rank]} }

// Following says what changes with each attempt of a job with jobwire.io/size.
type Following struct {
	// Variables has values, and Files a line for each rank, with the placeholders below.
	Variables map[string]string `json:"variables"`
	Files     map[string]string `json:"files,omitempty"`
}

// The placeholders of a Following. The last two are for the lines of a file.
const (
	RankPlaceholder   = "{rank}"
	SizePlaceholder   = "{size}"
	LeaderPlaceholder = "{leader}"
	HostsPlaceholder  = "{hosts}"
	HostPlaceholder   = "{host}"
	FQDNPlaceholder   = "{fqdn}"
)

// For fills the placeholders in, given the fully qualified name of each rank.
func (f Following) For(rank int, fqdns []string) (variables, files map[string]string) {
	hosts := make([]string, len(fqdns))
	for i, fqdn := range fqdns {
		labels := strings.Split(fqdn, ".")
		hosts[i] = strings.Join(labels[:min(len(labels), 2)], ".")
	}
	values := strings.NewReplacer(RankPlaceholder, strconv.Itoa(rank), SizePlaceholder, strconv.Itoa(len(fqdns)), LeaderPlaceholder, fqdns[0], HostsPlaceholder, strings.Join(hosts, ","))
	variables, files = map[string]string{}, map[string]string{}
	for name, value := range f.Variables {
		variables[name] = values.Replace(value)
	}
	for name, line := range f.Files {
		var content strings.Builder
		for i, fqdn := range fqdns {
			content.WriteString(strings.NewReplacer(HostPlaceholder, hosts[i], FQDNPlaceholder, fqdn).Replace(line))
		}
		files[name] = content.String()
	}
	return variables, files
}
