package container

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/retry"
)

// maxAnswer is far above any answer of the manager's.
const maxAnswer = 1 << 20

// Post calls the manager with the token in a folder. It reads the token and the CA anew each time, since either may have been rotated.
func Post(ctx context.Context, tokenDir, address, body string) ([]byte, error) {
	token, err := os.ReadFile(path.Join(tokenDir, protocol.TokenFile))
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	signal := Signal()
	if !roots.AppendCertsFromPEM([]byte(signal.CA + "\n" + cmp.Or(signal.Save, &protocol.Save{}).CA)) {
		return nil, errors.New("the controller has not sent the manager's CA")
	}
	target, err := url.Parse(address)
	if err != nil {
		return nil, retry.Permanent(err)
	}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: 3 * time.Second}, Config: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS13}}
	connection, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), "443")))
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	defer context.AfterFunc(ctx, func() { connection.Close() })()
	if err := connection.SetDeadline(time.Now().Add(30 * time.Second)); err != nil {
		return nil, err
	}
	status, answer, err := exchange(connection, target, strings.TrimSpace(string(token)), body)
	const ok, unauthorized = 200, 401
	if err != nil || status == ok {
		return answer, err
	}
	err = errors.New(strings.TrimSpace(string(answer)))
	if status == unauthorized {
		return nil, err // the kubelet may be about to renew the token
	}
	return nil, retry.ForStatus(status, err)
}

// exchange speaks HTTP/1.0, whose answer has no chunks and ends with the connection.
// The package http would add a twentieth to the wrapper, which every pod copies.
func exchange(connection io.ReadWriter, target *url.URL, token, body string) (status int, answer []byte, err error) {
	// A refusal may come before the whole request has been taken, and says more than the failure to write.
	_, unsent := fmt.Fprintf(connection, "POST %s HTTP/1.0\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		target.RequestURI(), target.Host, token, len(body), body)
	response := textproto.NewReader(bufio.NewReader(io.LimitReader(connection, maxAnswer)))
	line, err := response.ReadLine()
	if err != nil {
		return 0, nil, cmp.Or(unsent, err)
	}
	var version string
	if _, err := fmt.Sscan(line, &version, &status); err != nil {
		return 0, nil, fmt.Errorf("the manager's answer is not HTTP: %w", err)
	}
	if _, err := response.ReadMIMEHeader(); err != nil {
		return 0, nil, err
	}
	answer, err = io.ReadAll(response.R)
	if status >= 300 {
		err = nil // a refusal stands even if its end is cut off
	}
	return status, answer, err
}
