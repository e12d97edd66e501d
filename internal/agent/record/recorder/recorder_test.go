package recorder

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/agent/record/spool"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/record"
	"jobwire.io/jobwire/internal/record/recordstore"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/internal/storage/store/volume"
	"jobwire.io/jobwire/test/expect"
	"jobwire.io/jobwire/test/servers"
)

// pod is a wrapper's writer and a sidecar's recorder, on one spool.
type pod struct {
	*testing.T
	*Recorder
	place    recordstore.Place
	writer   *spool.Writer
	out, err func(time.Time, []byte)
	now      time.Time
	// away makes the store fail, and opened counts the times that it was needed.
	away       bool
	opened     int
	remembered string
	job        record.Job
}

func newPod(t *testing.T, opened store.Store, limit int64) *pod {
	if opened == nil {
		opened = expect.Must(volume.OpenFolder(t.TempDir()))
	}
	p := &pod{T: t, place: recordstore.Place{Retrying: store.WithRetry(opened, time.Minute), Path: "ns/j/r1"}, now: time.Unix(1e9, 0)}
	p.job = record.Job{Version: 1, Run: "r1", Size: 1, Together: true, Created: p.now}
	folder := spool.Folder(t.TempDir())
	p.writer = spool.NewWriter(folder, "main", limit)
	p.startSidecar(folder)
	return p
}

func (p *pod) startSidecar(folder spool.Folder) {
	p.Recorder = &Recorder{
		Logs: Logs{Spool: folder, Pod: record.Pod{Member: "a.b-0", Ungated: 1e12}, Containers: []string{"main"}, Remember: func(logs []*StoredLog) { p.remembered = protocol.Encode(logs) }},
		Open: func(context.Context) (recordstore.Place, error) {
			p.opened++
			if p.away {
				return p.place, errors.New("away")
			}
			return p.place, nil
		},
		Describe: func() record.Member { return record.Member{Version: 1, Run: "r1"} },
		Ask: func(context.Context, protocol.RecordQuestion) (record.Answer, error) {
			return record.Answer{Job: p.job}, nil
		},
		Scribe: true,
	}
	_ = json.Unmarshal([]byte(p.remembered), &p.Stored)
}

func (p *pod) begin(attempt int) {
	p.writer.Begin(attempt, p.now)
	p.out, p.err = p.writer.Stream(), p.writer.Stream()
	p.job.Attempts = []record.Attempt{{Attempt: protocol.Attempt{Number: attempt}}}
}

func (p *pod) print(text string) { p.out(p.now, []byte(text)) }

func (p *pod) round() {
	p.Helper()
	p.now = p.now.Add(Interval)
	expect.Error(p, p.Round(context.Background(), p.now, time.Time{}), map[bool]string{true: "away"}[p.away])
}

func (p *pod) lines(q recordstore.Query) (lines []string) {
	q.Wants = func(record.Part) bool { return true }
	for _, log := range expect.Must(expect.Must(recordstore.Find(context.Background(), recordstore.Place{Retrying: p.place.Retrying, Path: "ns/j"}))[0].Logs(context.Background(), q)) {
		expect.Error(p, log.Read(context.Background(), func(l record.Line) bool { lines = append(lines, fmt.Sprint(l.Attempt, " ", l.Text)); return true }), "")
	}
	return lines
}

func (p *pod) spooled() (size int64) {
	for _, s := range p.Spool.Segments("main") {
		size += s.FileSize
	}
	return size
}

func TestEachLineIsStoredOnceInItsAttemptInEachStore(t *testing.T) {
	servers.EachStore(t, func(t *testing.T, opened store.Store) {
		p := newPod(t, opened, protocol.MaxSpool)
		p.begin(0)
		p.print("one\ntw")
		p.err(p.now, []byte("warning\n"))
		p.round()
		p.print("o\nlast words")
		p.begin(1)
		p.print("again\n")
		p.round()
		expect.Equal(t, p.lines(recordstore.Query{}), []string{"0 one", "0 warning", "0 two", "0 last words", "1 again"})
		expect.Equal(t, p.lines(recordstore.Query{Tail: new(2)}), []string{"0 last words", "1 again"})
		expect.Equal(t, p.lines(recordstore.Query{Attempt: new(0), Tail: new(1)}), []string{"0 last words"})
		expect.Equal(t, len(expect.Must(recordstore.Find(t.Context(), p.place))[0].Job.Attempts), 2)
	})
}

func TestAQuietMemberCostsTheStoreNothing(t *testing.T) {
	p := newPod(t, nil, protocol.MaxSpool)
	p.begin(0)
	p.print("hello\n")
	p.round()
	before := p.opened
	for range 100 {
		p.round()
	}
	expect.Equal(t, p.opened, before)
}

// numbered returns 64 lines of 1 KiB.
func numbered(from int) string {
	var text strings.Builder
	for i := range 64 {
		fmt.Fprintf(&text, "%-1023d\n", from+i)
	}
	return text.String()
}

// stretches returns the numbered lines as spans, and checks that each gap between them is marked with its size.
func stretches(t *testing.T, lines []string) (spans [][2]int) {
	t.Helper()
	next, gap := 0, ""
	for _, line := range lines {
		var attempt, number int
		if _, err := fmt.Sscan(line, &attempt, &number); err != nil {
			gap += line
			continue
		}
		if (number == next) != (gap == "") || (gap != "" && !strings.Contains(gap, "jobwire: "+protocol.Bytes(int64(number-next)<<10)+" of output are left out")) {
			t.Fatalf("line %d follows %d, with the mark %q", number, next-1, gap)
		}
		spans, next, gap = protocol.ExtendSpans(spans, number), number+1, ""
	}
	return spans
}

func TestALongLogKeepsItsStartAndItsEndAndMarksTheGap(t *testing.T) {
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 29))
		p := newPod(t, nil, protocol.MaxSpool)
		p.begin(0)
		const total = 48 << 10
		for line := 0; line < total; line += 64 {
			p.print(numbered(line))
			if random.IntN(30<<seed) == 0 {
				p.round()
				p.startSidecar(p.Spool)
			}
		}
		p.round()
		spans := stretches(t, p.lines(recordstore.Query{}))
		expect.Equal(t, spans, [][2]int{{0, record.HeadBytes>>10 - 1}, {total - record.TailBytes>>10, total - 1}})
		expect.Equal(t, p.spooled() <= 512<<10, true)
	}
}

func TestWhileTheStoreIsAwayLinesWaitWithinABound(t *testing.T) {
	const limit = 2 << 20
	p := newPod(t, nil, limit)
	p.away = true
	p.begin(0)
	p.print(numbered(0))
	p.begin(1)
	for line := 0; line < 6<<10; line += 64 {
		p.print(numbered(line))
		p.round()
		if size := p.spooled(); size > limit {
			t.Fatalf("%d bytes wait", size)
		}
	}
	p.away = false
	p.round()
	spans := stretches(t, p.lines(recordstore.Query{Attempt: new(1)}))
	expect.Equal(t, []int{len(spans), spans[0][0], spans[1][1]}, []int{2, 0, 6<<10 - 1})
	expect.Equal(t, strings.HasPrefix(p.lines(recordstore.Query{})[0], "0 jobwire: 64.0 KiB of output are left out"), true)
}

func TestAFloodOfOutputDoesNotPushAnEarlierAttemptOffTheDisk(t *testing.T) {
	p := newPod(t, nil, protocol.MaxSpool)
	p.begin(0)
	p.print("why it failed\n")
	p.begin(1)
	for line := 0; line < 2*protocol.MaxSpool>>10; line += 64 {
		p.print(numbered(line))
	}
	p.round()
	expect.Equal(t, p.lines(recordstore.Query{Attempt: new(0)}), []string{"0 why it failed"})
}

func TestAProgramCannotHaveTheSidecarUploadAnotherFileOrWaitForEver(t *testing.T) {
	p := newPod(t, nil, protocol.MaxSpool)
	secrets := t.TempDir()
	other := spool.NewWriter(spool.Folder(secrets), "main", protocol.MaxSpool)
	other.Begin(0, p.now)
	other.Stream()(p.now, []byte("a password\n"))
	name := expect.Must(fs.Glob(os.DirFS(secrets), "*"))[0]
	expect.Error(t, os.Symlink(filepath.Join(secrets, name), filepath.Join(string(p.Spool), name)), "")
	expect.Error(t, syscall.Mkfifo(filepath.Join(string(p.Spool), "main 2 0 0 0"), 0o666), "")
	p.round()
	expect.Equal(t, p.lines(recordstore.Query{}), nil)
}

func TestTheRecordKeepsTheAttemptsThatTheManagerForgets(t *testing.T) {
	p := newPod(t, nil, protocol.MaxSpool)
	for attempt := range 3 {
		p.begin(attempt)
		p.print("line\n")
		p.round()
		p.startSidecar(p.Spool)
	}
	expect.Equal(t, len(expect.Must(recordstore.Find(t.Context(), p.place))[0].Job.Attempts), 3)
}
