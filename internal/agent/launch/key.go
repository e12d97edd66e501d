// Package launch starts a command in another pod of the job, over SSH, so that images need no ssh.
package launch

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"

	"golang.org/x/crypto/ssh"
)

// Key is what the members of one job share: the client's key and the hosts'.
type Key struct {
	client, host ssh.Signer
}

// NewKey derives both from the job's secret.
func NewKey(secret []byte) (Key, error) {
	if len(secret) < ed25519.SeedSize {
		return Key{}, errors.New("the job's key is too short")
	}
	client, clientErr := derive(secret, "jobwire client v1")
	host, hostErr := derive(secret, "jobwire host v1")
	return Key{client, host}, errors.Join(clientErr, hostErr)
}

func derive(secret []byte, purpose string) (ssh.Signer, error) {
	seed, err := hkdf.Key(sha256.New, secret, nil, purpose, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	return ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(seed))
}
