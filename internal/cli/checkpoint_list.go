package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

// listedCheckpoint is one entry in the output of "jobwire checkpoint list -o json".
type listedCheckpoint struct {
	URL string `json:"url"`
	// Generations are newest first, and include those that only a pin still has.
	Generations []listedGeneration `json:"generations"`
	Unverified  []listedGeneration `json:"unverified,omitempty"`
	// EarlierPins are those of the runs that it descends from. Their CopyOf is that run's URL.
	EarlierPins []listedGeneration `json:"earlierPins,omitempty"`
}

type listedGeneration struct {
	// Unverified files have a Name in place of a Number.
	Number  int       `json:"number,omitempty"`
	Name    string    `json:"name,omitempty"`
	Taken   time.Time `json:"taken"`
	Job     string    `json:"job"`
	Attempt int       `json:"attempt"`
	Members int       `json:"members"`
	Files   int       `json:"files"`
	Bytes   int64     `json:"bytes"`
	// Kind sums the Evidence up.
	Kind     string   `json:"kind,omitempty"`
	Evidence string   `json:"evidence,omitempty"`
	Pins     []string `json:"pins,omitempty"`
	// Periodic says that the URL's parameter every keeps it. CopyOf is set after a rollback or a fork.
	Periodic bool   `json:"periodic,omitempty"`
	CopyOf   string `json:"copyOf,omitempty"`

	snapshotID string
}

func listed(s checkpoint.Summary) listedGeneration {
	return listedGeneration{
		Number: s.OriginalNumber(), Taken: s.Taken, Job: s.Namespace + "/" + s.Job, Attempt: s.Attempt, Members: s.Members, Files: s.Files, Bytes: s.Bytes,
		Kind: s.Evidence.Kind(), Evidence: string(s.Evidence), Periodic: s.Periodic, CopyOf: s.CopyOf, snapshotID: s.SnapshotID,
	}
}

func (d *downloader) listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list JOB|URL", Short: "List a checkpoint's generations and pins, newest first", Args: cobra.ExactArgs(1),
		Long: "List a checkpoint's generations and pins, newest first. A URL may also be a folder above several checkpoints.",
		Example: `  jobwire checkpoint list train
  jobwire checkpoint list s3://models/checkpoints -o json`,
	}
	format := addFormat(cmd, "", "json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		all := []listedCheckpoint{}
		err := d.eachCheckpoint(cmd, args[0], func(ctx context.Context, s source, place checkpoint.Place) error {
			found, err := d.listAtOrBelow(ctx, s, place, isURL(args[0]))
			all = append(all, found...)
			return err
		})
		if len(all) == 0 {
			return err
		}
		return errors.Join(printCheckpoints(d.out, all, format.value), err)
	}
	return cmd
}

func (d *downloader) listAtOrBelow(ctx context.Context, s source, place checkpoint.Place, below bool) (all []listedCheckpoint, err error) {
	paths := []string{place.Path}
	if below {
		paths, err = place.Below(ctx)
	}
	for i := 0; i < len(paths) && err == nil; i++ {
		s.from.Path = paths[i]
		place.Path = paths[i]
		found := listedCheckpoint{URL: s.from.String()}
		found.Generations, err = d.listGenerations(ctx, place)
		if err == nil {
			found.Unverified, err = d.listUnverified(ctx, place)
		}
		if err == nil {
			found.EarlierPins, err = listEarlierPins(ctx, s.from, place)
		}
		if len(found.Generations)+len(found.Unverified) > 0 {
			all = append(all, found)
		}
	}
	if len(all) == 0 && err == nil {
		err = checkpoint.ErrNone
	}
	return all, err
}

func (d *downloader) listGenerations(ctx context.Context, place checkpoint.Place) ([]listedGeneration, error) {
	numbers, err := place.Numbers(ctx)
	if err != nil {
		return nil, err
	}
	generations := []listedGeneration{}
	for _, number := range numbers {
		summary, err := place.Summary(ctx, number)
		if errors.Is(err, checkpoint.ErrDamaged) {
			d.warn(fmt.Sprintf("generation %d: %v", number, err))
			continue
		} else if err != nil {
			return nil, err
		}
		generations = append(generations, listed(summary))
	}
	pins, damaged, err := place.Pins(ctx)
	d.warn(damaged...)
	for _, pin := range pins {
		i := slices.IndexFunc(generations, func(g listedGeneration) bool { return g.Number == pin.Pinned && g.snapshotID == pin.SnapshotID })
		if i < 0 {
			i = len(generations)
			generations = append(generations, listed(pin.Summary))
		}
		generations[i].Pins = append(generations[i].Pins, pin.Name)
	}
	slices.SortStableFunc(generations, func(a, b listedGeneration) int { return b.Number - a.Number })
	return generations, err
}

func listEarlierPins(ctx context.Context, at location.Location, place checkpoint.Place) (all []listedGeneration, _ error) {
	pins, err := place.InheritedPins(ctx)
	for _, pin := range pins {
		g := listed(pin.Summary)
		at.Path = pin.Of.Path
		g.Name = pin.Name
		g.CopyOf = at.String()
		all = append(all, g)
	}
	return all, err
}

func (d *downloader) listUnverified(ctx context.Context, place checkpoint.Place) (sets []listedGeneration, err error) {
	names, err := place.UnverifiedNames(ctx)
	for _, name := range names {
		g, _, err := place.Unverified(name).Newest(ctx, func(*checkpoint.Generation) error { return nil })
		if err != nil {
			d.warn(fmt.Sprintf("unverified files %s: %v", name, err))
			continue
		}
		files, bytes := checkpoint.Size(g.Entries)
		set := listed(checkpoint.Summary{Generation: g, Files: files, Bytes: bytes})
		set.Number = 0
		set.Name = name
		sets = append(sets, set)
	}
	return sets, err
}

func printCheckpoints(out io.Writer, all []listedCheckpoint, format string) error {
	if format == "json" {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(map[string][]listedCheckpoint{"checkpoints": all})
	}
	var texts []string
	for _, c := range all {
		texts = append(texts, status.Plain(c.URL)+"\n"+generationTable(c.Generations)+unverifiedTable(c.Unverified)+earlierPinsTable(c.EarlierPins))
	}
	_, err := io.WriteString(out, strings.Join(texts, "\n"))
	return err
}

// generationTable has the columns PINS and NOTE only if some generation has something in either.
func generationTable(generations []listedGeneration) string {
	if len(generations) == 0 {
		return ""
	}
	const plainColumns = 9
	rows := [][]string{{"GENERATION", "TAKEN", "JOB", "ATTEMPT", "MEMBERS", "FILES", "BYTES", "KIND", "EVIDENCE", "PINS", "NOTE"}}
	columns := plainColumns
	for _, g := range generations {
		note := ""
		if g.CopyOf != "" {
			note = "a copy of " + g.CopyOf
		} else if g.Periodic {
			note = "kept for its period"
		}
		if note != "" || len(g.Pins) > 0 {
			columns = len(rows[0])
		}
		rows = append(rows, []string{
			strconv.Itoa(g.Number), g.Taken.Format(time.RFC3339), g.Job, strconv.Itoa(g.Attempt), strconv.Itoa(g.Members),
			strconv.Itoa(g.Files), strconv.FormatInt(g.Bytes, 10), g.Kind, g.Evidence, strings.Join(g.Pins, ","), note,
		})
	}
	for i := range rows {
		rows[i] = rows[i][:columns]
	}
	return status.Table(rows)
}

func earlierPinsTable(pins []listedGeneration) string {
	if len(pins) == 0 {
		return ""
	}
	rows := [][]string{{"EARLIER PIN", "TAKEN", "FILES", "BYTES", "IN"}}
	for _, pin := range pins {
		rows = append(rows, []string{pin.Name, pin.Taken.Format(time.RFC3339), strconv.Itoa(pin.Files), strconv.FormatInt(pin.Bytes, 10), pin.CopyOf})
	}
	return status.Table(rows)
}

func unverifiedTable(sets []listedGeneration) string {
	if len(sets) == 0 {
		return ""
	}
	rows := [][]string{{"UNVERIFIED", "TAKEN", "JOB", "ATTEMPT", "FILES", "BYTES"}}
	for _, s := range sets {
		rows = append(rows, []string{s.Name, s.Taken.Format(time.RFC3339), s.Job, strconv.Itoa(s.Attempt), strconv.Itoa(s.Files), strconv.FormatInt(s.Bytes, 10)})
	}
	return status.Table(rows)
}
