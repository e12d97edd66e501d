package group

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

func keyOf(secret string) Key {
	key, _ := NewKey([]byte(strings.Repeat(secret, 32)))
	return key
}

// coordinate returns the address of a coordinator whose manager records whatever it is told.
func coordinate(ctx context.Context, size int) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	Serve(ctx, listener, keyOf("a"), NewCoordinator(time.Now(), "0", "e", 1<<20), func(_ context.Context, report protocol.AttemptsReport) (*protocol.Verdict, error) {
		return report.Verdict, nil
	}).Do(func(now time.Time, c *Coordinator) { c.Expect(now, [][2]int{{0, size - 1}}) })
	return listener.Addr().String()
}

// crowd is members with no processes: each program starts and stops at once.
type crowd struct {
	clients []*Client
	starts  chan int
	exits   chan int
}

func gather(ctx context.Context, address string, size int) *crowd {
	c, key := &crowd{starts: make(chan int, size), exits: make(chan int, size)}, keyOf("a")
	for rank := range size {
		var client *Client
		var exit sync.Once
		self := Identity{Joining: protocol.Joining{UID: strconv.Itoa(rank), Epoch: "e"}, Rank: rank, Name: fmt.Sprint("worker-", rank), Container: "main", Containers: 1}
		client = NewClient(NewMember(time.Now(), self, nil), func(a Actions) {
			switch {
			case a.Run != nil:
				c.starts <- a.Run.Attempt
			case a.Terminate:
				go client.Do(func(now time.Time, m *Member) { m.Ended(now) })
			case a.Exit != nil:
				exit.Do(func() { c.exits <- a.Exit.Code })
			}
		})
		c.clients = append(c.clients, client)
		go client.Run(ctx, address, key)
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
	for range c.clients {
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

func end(client *Client, code int) {
	client.Do(func(now time.Time, m *Member) { m.Exited(now, code, false); m.Ended(now) })
}

func TestMembersRestartAndSucceedOverTheNetwork(t *testing.T) {
	c := gather(t.Context(), coordinate(t.Context(), 20), 20)
	c.all(t, c.starts, 0)
	end(c.clients[3], 0)
	end(c.clients[7], 1)
	c.all(t, c.starts, 1)
	for _, client := range c.clients {
		end(client, 0)
	}
	c.all(t, c.exits, 0)
}

func TestThePortAnswersOnlyHoldersOfTheKeyAndBoundsWhatItReads(t *testing.T) {
	address, other, anonymous := coordinate(t.Context(), 1), keyOf("b").config, keyOf("a").config
	other.RootCAs, anonymous.Certificates = anonymous.RootCAs, nil
	for name, c := range map[string]struct {
		config  *tls.Config
		send    string
		greeted bool
	}{
		"another job's key": {other, "{}\n", false},
		"no key":            {anonymous, "{}\n", false},
		"an endless line":   {keyOf("a").config, strings.Repeat(" ", maxMessage+1), true},
		"no message":        {keyOf("a").config, "hello\n", true},
	} {
		t.Run(name, func(t *testing.T) {
			connection, err := tls.Dial("tcp", address, c.config)
			expect.Equal(t, err, nil)
			defer connection.Close()
			// Past this, the coordinator would have hung up for the silence alone.
			_ = connection.SetDeadline(time.Now().Add(Touch - time.Second))
			answers := bufio.NewReader(connection)
			_, err = answers.ReadString('\n')
			expect.Equal(t, err == nil, c.greeted)
			_, _ = connection.Write([]byte(c.send))
			rest, err := io.ReadAll(answers)
			expect.Equal(t, fmt.Sprint(string(rest), os.IsTimeout(err)), "false")
		})
	}
}

// TestMain lets the benchmark have the coordinator in a process of its own, whose memory can be told.
func TestMain(m *testing.M) {
	if size, err := strconv.Atoi(os.Getenv("COORDINATE")); err == nil {
		fmt.Println(coordinate(context.Background(), size))
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	m.Run()
}

func BenchmarkRestart(b *testing.B) {
	for _, size := range []int{100, 1000, 10000} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			coordinator := exec.CommandContext(b.Context(), os.Args[0])
			coordinator.Env = append(os.Environ(), fmt.Sprint("COORDINATE=", size))
			_, _ = coordinator.StdinPipe()
			out, _ := coordinator.StdoutPipe()
			expect.Equal(b, coordinator.Start(), nil)
			address, _ := bufio.NewReader(out).ReadString('\n')
			c := gather(b.Context(), strings.TrimSpace(address), size)
			c.all(b, c.starts, 0)
			for attempt := 1; b.Loop(); attempt++ {
				b.StopTimer()
				time.Sleep(quick)
				b.StartTimer()
				end(c.clients[size/2], 1)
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
