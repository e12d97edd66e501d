package peer

import (
	"bufio"
	"crypto/tls"
	"encoding/pem"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"jobwire.io/jobwire/test/expect"
)

func keyOf(secret string) *Key { return expect.Must(NewKey([]byte(strings.Repeat(secret, 32)))) }

// greeter returns the address of a listener that greets each connection, and hangs up on the message "bye".
func greeter(t *testing.T) string {
	t.Helper()
	listener := expect.Must(Listen(t.Context(), "127.0.0.1:0"))
	var endpoint *Endpoint[string, string]
	endpoint = New(t.Context(), Options[string, string]{Framing: JSONLines[string, string], Key: keyOf("a"), Handle: func(event Event[string]) {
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
	answers := bufio.NewReader(connection)
	_, err := answers.ReadString('\n')
	greeted = err == nil
	_, _ = connection.Write([]byte(text))
	_, err = io.ReadAll(answers)
	return greeted, !os.IsTimeout(err)
}

func TestTheServerChecksTheKey(t *testing.T) {
	// Both strangers trust the server, and the first shows its certificate whatever the server asks for.
	other, anonymous := keyOf("b").config, keyOf("a").config
	other.RootCAs = anonymous.RootCAs
	other.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &other.Certificates[0], nil }
	anonymous.Certificates = nil
	for name, config := range map[string]*tls.Config{"another job's key": other, "no key": anonymous} {
		if greeted, _ := talk(t, config, `"bye"`+"\n"); greeted {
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
	for _, text := range []string{strings.Repeat(" ", maxLine+1), "hello\n"} {
		greeted, hungUp := talk(t, keyOf("a").config, text)
		expect.Equal(t, [2]bool{greeted, hungUp}, [2]bool{true, true})
	}
}

func TestADiallerComesBackAndSeesEventsInOrder(t *testing.T) {
	address, events := greeter(t), make(chan Event[string])
	var endpoint *Endpoint[string, string]
	endpoint = New(t.Context(), Options[string, string]{Framing: JSONLines[string, string], Key: keyOf("a"), Handle: func(event Event[string]) {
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

func TestTheCertificateIsThatOfRelease4af02a2(t *testing.T) {
	released, _ := pem.Decode(expect.Must(os.ReadFile("../../protocol/testdata/4af02a2/job-key-certificate.pem")))
	expect.Equal(t, keyOf("a").config.Certificates[0].Certificate[0], released.Bytes)
}
