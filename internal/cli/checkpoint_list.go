package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"jobwire.io/jobwire/internal/cli/status"
	"jobwire.io/jobwire/internal/storage/checkpoint"
)

func (d *downloader) listGenerations(ctx context.Context, s source, place checkpoint.Place) error {
	generations, err := d.generationRows(ctx, place)
	if err != nil {
		return err
	}
	unverified, err := d.unverifiedRows(ctx, place)
	if err != nil {
		return err
	}
	if len(generations)+len(unverified) == 0 {
		return checkpoint.ErrNone
	}
	text := s.from.String() + "\n"
	if len(generations) > 0 {
		header := []string{"GENERATION", "TAKEN", "JOB", "ATTEMPT", "MEMBERS", "FILES", "BYTES", "EVIDENCE"}
		text += status.Table(slices.Insert(generations, 0, header))
	}
	if len(unverified) > 0 {
		header := []string{"UNVERIFIED", "TAKEN", "JOB", "ATTEMPT", "FILES", "BYTES"}
		text += status.Table(slices.Insert(unverified, 0, header))
	}
	_, err = io.WriteString(d.out, text)
	return err
}

func (d *downloader) generationRows(ctx context.Context, place checkpoint.Place) (rows [][]string, err error) {
	numbers, err := place.Numbers(ctx)
	if err != nil {
		return nil, err
	}
	for _, number := range numbers {
		g, err := place.Generation(ctx, number)
		if errors.Is(err, checkpoint.ErrDamaged) {
			d.warn(fmt.Sprintf("generation %d: %v", number, err))
			continue
		} else if err != nil {
			return nil, err
		}
		files, bytes := checkpoint.Size(g.Entries)
		rows = append(rows, []string{
			strconv.Itoa(number), g.Taken.Format(time.RFC3339), g.Namespace + "/" + g.Job, strconv.Itoa(g.Attempt),
			strconv.Itoa(g.Members), strconv.Itoa(files), strconv.FormatInt(bytes, 10), cmp.Or(g.Evidence, "-"),
		})
	}
	return rows, nil
}

func (d *downloader) unverifiedRows(ctx context.Context, place checkpoint.Place) (rows [][]string, err error) {
	names, err := place.UnverifiedNames(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		g, _, err := place.Unverified(name).Newest(ctx, func(*checkpoint.Generation) error { return nil })
		if err != nil {
			d.warn(fmt.Sprintf("unverified files %s: %v", name, err))
			continue
		}
		files, bytes := checkpoint.Size(g.Entries)
		rows = append(rows, []string{
			name, g.Taken.Format(time.RFC3339), g.Namespace + "/" + g.Job, strconv.Itoa(g.Attempt), strconv.Itoa(files), strconv.FormatInt(bytes, 10),
		})
	}
	return rows, nil
}
