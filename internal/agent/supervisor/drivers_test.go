package supervisor

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"jobwire.io/jobwire/internal/agent/container"
	"jobwire.io/jobwire/internal/agent/peer"
	"jobwire.io/jobwire/internal/agent/supervisor/restart"
	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

func testKey() *peer.Key { return expect.Must(peer.NewKey([]byte(strings.Repeat("a", 32)))) }

// startCoordinator returns the address of a coordinator whose manager records whatever it is told.
func startCoordinator(ctx context.Context, size int) (string, *coordinatorDriver) {
	listener := expect.Must(peer.Listen(ctx, "127.0.0.1:0"))
	record := func(_ context.Context, report protocol.AttemptsReport) (*protocol.Verdict, error) {
		return report.Verdict, nil
	}
	driver := coordinate(ctx, listener, testKey(), restart.NewCoordinator(time.Now(), "0", "e", 1<<20), record)
	driver.step(restart.RanksExpected{Ranks: [][2]int{{0, size - 1}}})
	return listener.Addr().String(), driver
}

// apart is a coordinator in a process of its own, since one process may not have both ends of 10,000 connections.
// It prints its address, and then a survey for each line that it is sent.
type apart struct {
	*exec.Cmd
	requests io.Writer
	answers  *bufio.Reader
}

func startApart(tb testing.TB, size int) apart {
	cmd := exec.CommandContext(tb.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), fmt.Sprint("COORDINATE=", size))
	a := apart{cmd, expect.Must(cmd.StdinPipe()), bufio.NewReader(expect.Must(cmd.StdoutPipe()))}
	expect.Equal(tb, cmd.Start(), nil)
	return a
}

func (a apart) readLine() string { return strings.TrimSpace(expect.Must(a.answers.ReadString('\n'))) }

// crowd is members with no processes: each program starts and stops at once.
type crowd struct {
	members []*memberDriver
	starts  chan int
	exits   chan int
}

func gather(ctx context.Context, address string, size int) *crowd {
	c, key := &crowd{starts: make(chan int, size), exits: make(chan int, size)}, testKey()
	for rank := range size {
		var exit sync.Once
		self := restart.Identity{Joining: protocol.Joining{UID: strconv.Itoa(rank), Epoch: "e"}, Rank: rank, Name: fmt.Sprint("worker-", rank), Container: "main", Containers: 1}
		driver := &memberDriver{member: restart.NewMember(time.Now(), self, nil), store: func(*restart.Memory) {}}
		driver.act = func(effects restart.MemberEffects) {
			switch {
			case effects.Start != nil:
				c.starts <- effects.Start.Attempt
			case effects.Survey != 0:
				go driver.step(restart.Surveyed{ID: effects.Survey, Summary: simulatedStacks(rank)})
			case effects.Terminate:
				go driver.step(restart.ProcessesEnded{})
			case effects.Exit != nil:
				exit.Do(func() { c.exits <- effects.Exit.Code })
			}
		}
		c.members = append(c.members, driver)
		driver.connect(ctx, func() string { return address }, key)
		// Pods, too, do not all come in the same instant.
		if rank%500 == 499 {
			time.Sleep(500 * time.Millisecond)
		}
	}
	return c
}

func (c *crowd) all(tb testing.TB, from chan int, want int) {
	tb.Helper()
	hung := time.After(3 * time.Minute)
	for range c.members {
		select {
		case got := <-from:
			if got != want {
				tb.Fatalf("want %d, got %d", want, got)
			}
		case <-hung:
			tb.Fatalf("not all came to %d", want)
		}
	}
}

func end(member *memberDriver, code int) {
	member.step(restart.Exited{Code: code})
	member.step(restart.ProcessesEnded{})
}

func TestMembersRestartAndSucceedOverTheNetwork(t *testing.T) {
	address, _ := startCoordinator(t.Context(), 20)
	c := gather(t.Context(), address, 20)
	c.all(t, c.starts, 0)
	end(c.members[3], 0)
	end(c.members[7], 1)
	c.all(t, c.starts, 1)
	for _, member := range c.members {
		end(member, 0)
	}
	c.all(t, c.exits, 0)
}

func BenchmarkRestart(b *testing.B) {
	for _, size := range []int{100, 1000, 10000} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			coordinator := startApart(b, size)
			c := gather(b.Context(), coordinator.readLine(), size)
			c.all(b, c.starts, 0)
			for attempt := 1; b.Loop(); attempt++ {
				b.StopTimer()
				// A quicker failure would count towards the crash back-off.
				time.Sleep(5 * time.Second)
				b.StartTimer()
				end(c.members[size/2], 1)
				c.all(b, c.starts, attempt)
			}
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", coordinator.Process.Pid))
			_, peak, _ := strings.Cut(string(status), "VmHWM:")
			kibibytes, _ := strconv.ParseFloat(strings.Fields(peak)[0], 64)
			b.ReportMetric(kibibytes/1024, "peak-MiB")
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*size), "µs/member")
		})
	}
}

func TestOnlyAManagerThatStaysAwayIsWorthALineInTheProgramsLog(t *testing.T) {
	defer log.SetOutput(log.Writer())
	for away, want := range map[time.Duration]int{time.Second: 0, time.Minute: 1} {
		synctest.Test(t, func(t *testing.T) {
			var lines strings.Builder
			log.SetOutput(&lines)
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(2*time.Minute, cancel)
			d := &coordinatorDriver{coordinator: restart.NewCoordinator(time.Now(), "0", "e", 1), reportDue: container.NewWakeup(), unsent: &protocol.AttemptsReport{}}
			d.reportDue.Signal()
			back := time.Now().Add(away)
			d.sendReports(ctx, func(context.Context, protocol.AttemptsReport) (*protocol.Verdict, error) {
				if time.Now().Before(back) {
					return nil, io.ErrUnexpectedEOF
				}
				return nil, nil
			})
			expect.Equal(t, strings.Count(lines.String(), "cannot reach the manager"), want)
			expect.Equal(t, d.unsent, nil)
		})
	}
}
