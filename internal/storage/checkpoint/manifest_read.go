package checkpoint

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"jobwire.io/jobwire/internal/protocol"
	"jobwire.io/jobwire/internal/storage/store"
)

// manifestReader decodes a manifest as it arrives.
type manifestReader struct {
	// begin is called with the checksum that the manifest states before its generation, if it does. visit gets each entry.
	begin func(sum string)
	visit func(Entry)

	decoder *json.Decoder
	// pending has what the decoder has read beyond the offset passed.
	pending bytes.Buffer
	passed  int64

	version   int
	statedSum string
	sum       string
	header    Generation
	// impossible is the first entry that no release can have written.
	impossible *Entry
}

var errNoManifest = fmt.Errorf("%w: its manifest does not match its checksum", ErrDamaged)

// read returns the generation without its entries. Those that were visited count only if there is no error.
func (m *manifestReader) read(text io.Reader) (*Generation, error) {
	m.decoder = json.NewDecoder(io.TeeReader(text, &m.pending))
	err := m.readFields(func(name string) error {
		switch name {
		case "v":
			return m.decoder.Decode(&m.version)
		case "sha256":
			return m.decoder.Decode(&m.statedSum)
		case "generation":
			return m.readGeneration()
		}
		return m.decoder.Decode(new(json.RawMessage))
	})
	switch {
	case m.version > manifestFormat:
		return nil, fmt.Errorf("it has format %d and this release reads %d; upgrade jobwire", m.version, manifestFormat)
	case err != nil || m.sum == "" || m.sum != m.statedSum:
		return nil, errNoManifest
	case m.impossible != nil:
		return nil, fmt.Errorf("%w: its manifest has an impossible entry for %q", ErrDamaged, m.impossible.Path)
	}
	m.header.IsFormat1 = m.version == 1
	return new(m.header), nil
}

func (m *manifestReader) expect(want json.Delim) error {
	token, err := m.decoder.Token()
	if err == nil && token != want {
		err = errNoManifest
	}
	return err
}

func (m *manifestReader) readFields(readValue func(name string) error) error {
	if err := m.expect('{'); err != nil {
		return err
	}
	return m.readOpenedFields(readValue)
}

func (m *manifestReader) readOpenedFields(readValue func(name string) error) error {
	for m.decoder.More() {
		token, err := m.decoder.Token()
		if err != nil {
			return err
		}
		name, _ := token.(string) // the decoder allows nothing else here
		if err := readValue(name); err != nil {
			return err
		}
	}
	return m.expect('}')
}

// passTo writes the text up to an offset that has not been passed yet.
func (m *manifestReader) passTo(offset int64, to io.Writer) {
	_, _ = to.Write(m.pending.Next(int(offset - m.passed))) // a hash never fails
	m.passed = offset
}

func (m *manifestReader) readGeneration() error {
	if err := m.expect('{'); err != nil {
		return err
	}
	m.begin(m.statedSum)
	m.passTo(m.decoder.InputOffset()-1, io.Discard)
	digest := sha256.New()
	header := map[string]json.RawMessage{}
	if err := m.readOpenedFields(func(name string) error {
		if name == "entries" {
			return m.readEntries(digest)
		}
		var value json.RawMessage
		err := m.decoder.Decode(&value)
		header[name] = value
		return err
	}); err != nil {
		return err
	}
	m.passTo(m.decoder.InputOffset(), digest)
	m.sum = fmt.Sprintf("%x", digest.Sum(nil))
	return json.Unmarshal([]byte(protocol.Encode(header)), &m.header)
}

func (m *manifestReader) readEntries(digest io.Writer) error {
	// An empty generation may have null.
	if token, err := m.decoder.Token(); err != nil || token == nil {
		return err
	} else if token != json.Delim('[') {
		return errors.ErrUnsupported
	}
	for m.decoder.More() {
		var e Entry
		if err := m.decoder.Decode(&e); err != nil {
			return err
		}
		m.passTo(m.decoder.InputOffset(), digest)
		e.Path = store.UnescapeName(e.Path)
		e.Target = store.UnescapeName(e.Target)
		if !e.impossible() {
			m.visit(e)
		} else if m.impossible == nil {
			m.impossible = &e
		}
	}
	return m.expect(']')
}
