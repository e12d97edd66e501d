package container

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/retry"
)

// maxAnswer is far above any answer of the manager's.
const maxAnswer = 4 << 10

// Post calls the manager with the token in a folder. It reads the token and the CA anew each time, since either may have been rotated.
func Post(ctx context.Context, tokenDir, url, body string) ([]byte, error) {
	token, err := os.ReadFile(path.Join(tokenDir, protocol.TokenFile))
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	signal := Signal()
	if !roots.AppendCertsFromPEM([]byte(signal.CA + "\n" + cmp.Or(signal.Save, &protocol.Save{}).CA)) {
		return nil, errors.New("the controller has not sent the manager's CA")
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return nil, retry.Permanent(err)
	}
	req.Header.Set("Authorization", "Bearer "+string(token))
	req.Header.Set("Content-Type", "application/json")
	// An http.Client would bring HTTP/2 and connection pools into the wrapper, which every pod copies.
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: 3 * time.Second}, Config: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS13}}
	connection, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(req.URL.Hostname(), cmp.Or(req.URL.Port(), "443")))
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	defer context.AfterFunc(ctx, func() { connection.Close() })()
	// A refusal may come before the whole request has been taken, and says more than the failure to write.
	unsent := errors.Join(connection.SetDeadline(time.Now().Add(30*time.Second)), req.Write(connection))
	response, err := http.ReadResponse(bufio.NewReader(connection), req)
	if err != nil {
		return nil, cmp.Or(unsent, err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if response.StatusCode == http.StatusOK {
		return answer, err
	}
	err = errors.New(strings.TrimSpace(string(answer)))
	if response.StatusCode == http.StatusUnauthorized {
		return nil, err // the kubelet may be about to renew the token
	}
	return nil, retry.ForStatus(response.StatusCode, err)
}
