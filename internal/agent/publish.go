package agent

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path"
	"regexp"
	"strings"
	"time"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/result"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/wire"
)

const otherStores = "save to " + location.FileStores

var secretKey = regexp.MustCompile(`^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]{0,251}$`)

// publish has the manager store a tree in a Secret, and returns the name of that version.
func publish(ctx context.Context, output *wire.Output, container string, tree *result.Tree) (string, error) {
	files, err := secretData(tree)
	if err != nil {
		return "", err
	}
	body := wire.Encode(wire.Publication{Container: container, Files: files})
	var receipt wire.Receipt
	err = retry.Do(ctx, output.Timeout, func(attempt retry.Attempt) error { return post(attempt, output.Manager, body, &receipt) })
	return receipt.Secret, err
}

func secretData(tree *result.Tree) (map[string][]byte, error) {
	if size := tree.Size(); size > wire.MaxSecretBytes {
		return nil, fmt.Errorf("a Secret cannot hold %d bytes, which is over 1 MiB; %s", size, otherStores)
	}
	if len(tree.Links) > 0 {
		return nil, fmt.Errorf("a Secret cannot hold the folder %s; %s", tree.Links[0].Path, otherStores)
	}
	files := map[string][]byte{}
	for _, f := range tree.Files {
		if strings.Contains(f.Path, "/") {
			return nil, fmt.Errorf("a Secret cannot hold the subfolder of %s; %s", f.Path, otherStores)
		}
		if !secretKey.MatchString(f.Path) {
			return nil, fmt.Errorf("a Secret cannot hold a file named %q, only names of letters, digits, dots, dashes and underscores; %s", f.Path, otherStores)
		}
		file, err := tree.Open(f.Path)
		if err != nil {
			return nil, err
		}
		files[f.Path], err = io.ReadAll(io.LimitReader(file, wire.MaxSecretBytes+1))
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// post reads the token and the CA anew each time, since either may have been rotated.
func post(ctx context.Context, url, body string, receipt *wire.Receipt) error {
	token, err := os.ReadFile(path.Join(wire.TokenDir, wire.TokenFile))
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	if save := readSignal().Save; save == nil || !roots.AppendCertsFromPEM([]byte(save.CA)) {
		return errors.New("the controller has not sent the manager's CA")
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return retry.Permanent(err)
	}
	req.Header.Set("Authorization", "Bearer "+string(token))
	req.Header.Set("Content-Type", "application/json")
	client := http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{
		DialContext:     (&net.Dialer{Timeout: 3 * time.Second}).DialContext,
		TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS13}, DisableKeepAlives: true,
	}}
	response, err := client.Do(req)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return json.NewDecoder(response.Body).Decode(receipt)
	}
	reason, _ := io.ReadAll(io.LimitReader(response.Body, wire.MaxMessage)) // the status says enough without it
	err = errors.New(strings.TrimSpace(string(reason)))
	if response.StatusCode == http.StatusUnauthorized {
		return err // the kubelet may be about to renew the token
	}
	return retry.ForStatus(response.StatusCode, err)
}
