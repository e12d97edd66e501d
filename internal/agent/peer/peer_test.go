package peer

import (
	"bytes"
	"crypto/tls"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/test/expect"
)

func keyOf(secret string) *Key { return expect.Must(NewKey([]byte(strings.Repeat(secret, 32)))) }

// greeter returns the address of a listener that greets each connection, and hangs up on the message "bye".
func greeter(t *testing.T) string {
	t.Helper()
	listener := expect.Must(Listen(t.Context(), "127.0.0.1:0"))
	var endpoint *Endpoint[string, string]
	endpoint = New[string, string](t.Context(), Options[string]{Key: keyOf("a"), Handle: func(event Event[string]) {
		if event.Kind == Opened {
			endpoint.Send(event.Link, "hello")
		} else if event.Message == "bye" {
			endpoint.Close(event.Link)
		}
	}})
	go endpoint.Serve(listener)
	return listener.Addr().String()
}

// talk sends a text, and reports whether the listener greeted, and whether it then hung up.
func talk(t *testing.T, config *tls.Config, text string) (greeted, hungUp bool) {
	t.Helper()
	connection := expect.Must(tls.Dial("tcp", greeter(t), config))
	defer connection.Close()
	expect.Error(t, connection.SetDeadline(time.Now().Add(time.Minute)), "")
	_, err := Read[string](connection)
	greeted = err == nil
	_, _ = connection.Write([]byte(text))
	_, err = io.ReadAll(connection)
	return greeted, !os.IsTimeout(err)
}

func TestTheServerChecksTheKey(t *testing.T) {
	// Both strangers trust the server, and the first shows its certificate whatever the server asks for.
	other, anonymous := keyOf("b").config, keyOf("a").config
	other.RootCAs = anonymous.RootCAs
	other.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &other.Certificates[0], nil }
	anonymous.Certificates = nil
	for name, config := range map[string]*tls.Config{"another job's key": other, "no key": anonymous} {
		if greeted, _ := talk(t, config, "\x00\x00\x00\x04\x63bye"); greeted {
			t.Errorf("%s was greeted", name)
		}
	}
}

func TestTheClientChecksTheKey(t *testing.T) {
	if connection, err := tls.Dial("tcp", greeter(t), keyOf("b").config); err == nil {
		connection.Close()
		t.Error("another job's server was trusted")
	}
}

func TestWhatIsNoMessageEndsTheConnection(t *testing.T) {
	for _, text := range []string{"\x00\x04\x00\x01", "\x00\x00\x00\x01\xff", "hello\n"} {
		greeted, hungUp := talk(t, keyOf("a").config, text)
		expect.Equal(t, [2]bool{greeted, hungUp}, [2]bool{true, true})
	}
}

func TestAMessageArrivesAsItWasSent(t *testing.T) {
	type message struct {
		Name       string
		At, Never  time.Time
		Paths      map[string]bool
		Lasted     time.Duration
		Set, Unset *struct{}
	}
	sent := message{Name: "step/\xff", At: time.Unix(1e9, 1), Paths: map[string]bool{"\xfe": true}, Lasted: -1, Set: &struct{}{}}
	var stream bytes.Buffer
	expect.Error(t, Write(&stream, sent), "")
	expect.Equal(t, expect.Must(Read[message](&stream)), sent)
}

func TestADiallerComesBackAndSeesEventsInOrder(t *testing.T) {
	address, events := greeter(t), make(chan Event[string])
	var endpoint *Endpoint[string, string]
	endpoint = New[string, string](t.Context(), Options[string]{Key: keyOf("a"), Handle: func(event Event[string]) {
		select {
		case events <- event:
		case <-t.Context().Done():
		}
		if event.Kind == Received {
			endpoint.Send(event.Link, "bye")
		}
	}})
	go endpoint.Dial(Target{Network: "tcp", Address: func() string { return address }})
	for link := Link(1); link <= 2; link++ {
		for _, want := range []Event[string]{{Opened, link, ""}, {Received, link, "hello"}, {Closed, link, ""}} {
			expect.Equal(t, <-events, want)
		}
	}
}

func TestAgentsOfTwoProtocolsNeverConnect(t *testing.T) {
	earlier := expect.Must(newKey([]byte(strings.Repeat("a", 32)), protocol.PeerProtocol-1))
	if connection, err := tls.Dial("tcp", greeter(t), earlier.config); err == nil {
		connection.Close()
		t.Error("they have connected")
	}
}

func TestAPipeDeliversInOrderAndNothingAfterItsEnd(t *testing.T) {
	heard := make(chan Event[string], 9)
	pipe := NewPipe(t.Context(), func(e Event[string]) { heard <- e }, func(Event[int]) {})
	pipe.Open()
	pipe.Dialler.Send(pipeLink, "first")
	pipe.Listener.Close(pipeLink)
	pipe.Dialler.Send(pipeLink, "late")
	pipe.Dialler.Close(pipeLink)
	pipe.events.Post(func() { close(heard) })
	var got []Event[string]
	for event := range heard {
		got = append(got, event)
	}
	expect.Equal(t, got, []Event[string]{{Opened, pipeLink, ""}, {Received, pipeLink, "first"}, {Closed, pipeLink, ""}})
}
