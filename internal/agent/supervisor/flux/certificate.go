package flux

import (
	"crypto/ecdh"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
)

// certificate returns the CURVE certificate that all brokers of a job share.
func certificate(jobKey []byte) (string, error) {
	seed, err := hkdf.Key(sha256.New, jobKey, nil, "jobwire flux", 32)
	if err != nil {
		return "", err
	}
	key, err := ecdh.X25519().NewPrivateKey(seed)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("metadata\n    name = \"jobwire\"\ncurve\n    public-key = \"%s\"\n    secret-key = \"%s\"\n", z85(key.PublicKey().Bytes()), z85(seed)), nil
}

// z85 is ZeroMQ's text for a key, whose length is a multiple of four.
func z85(key []byte) string {
	const digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
	var text []byte
	for group := range slices.Chunk(key, 4) {
		value := binary.BigEndian.Uint32(group)
		for weight := uint32(85 * 85 * 85 * 85); weight > 0; weight /= 85 {
			text = append(text, digits[value/weight%85])
		}
	}
	return string(text)
}
