package simulation

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"jobwire.io/jobwire/internal/agent/checkpoint/commit"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/retry"
	"jobwire.io/jobwire/internal/storage/checkpoint"
	"jobwire.io/jobwire/internal/storage/store"
	"jobwire.io/jobwire/test/expect"
)

const checkpointKey = "p/.jobwire-checkpoint/"

var errStoreAway = retry.Permanent(errors.New("the store is away"))

// memoryStore is a bucket. All requests of one operation fare alike, so the order of goroutines decides nothing.
type memoryStore struct {
	store.Store
	latency, transferTime, pruneTime time.Duration
	// flakiness is the chance that an operation fails. refuses says which always do.
	flakiness float64
	refuses   func(commit.Work) bool
	// unfinished has the other jobs that the manager knows to be unfinished.
	unfinished map[string]bool

	mutex   sync.Mutex
	objects map[string][]byte
	// sizes has those of the objects whose content is not kept, and is nil unless there are such.
	sizes map[string]int64
	// away fails each request. losesReplies fails each write after it has had its effect.
	away, losesReplies bool
	// uploaded and downloaded count the bytes of files.
	uploaded, downloaded int
}

func newMemoryStore() *memoryStore {
	return &memoryStore{objects: map[string][]byte{}, latency: 10 * time.Millisecond, transferTime: 20 * time.Millisecond, refuses: refusesNothing, unfinished: map[string]bool{}}
}

func refusesNothing(commit.Work) bool    { return false }
func refusesEverything(commit.Work) bool { return true }

func (s *memoryStore) place() checkpoint.Place {
	return checkpoint.Place{Retrying: store.WithRetry(s, 0), Path: "p"}
}

func (s *memoryStore) beginOperation(work commit.Work, unreachable bool, random *rand.Rand) {
	roll := random.Float64()
	_, isPrune := work.(commit.Prune)
	s.away = unreachable || s.refuses(work) || roll < s.flakiness/2
	s.losesReplies = roll < s.flakiness && !isPrune
}

// inspect returns the place for an outsider, whom no fault strikes.
func (s *memoryStore) inspect() checkpoint.Place {
	s.away, s.losesReplies = false, false
	return s.place()
}

func (s *memoryStore) Put(_ context.Context, key string, content *io.SectionReader, expected store.Version) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	present, there := s.objects[key]
	switch {
	case s.away:
		return errStoreAway
	case expected == store.IfNotExists && there, expected != store.IfNotExists && expected != store.Unconditional && versionOf(present) != expected:
		return retry.Permanent(store.ErrChanged)
	}
	s.objects[key] = expect.Must(io.ReadAll(content))
	if strings.Contains(key, "/data/") {
		s.uploaded += len(s.objects[key])
	}
	if s.losesReplies {
		return errStoreAway
	}
	return nil
}

func (s *memoryStore) Copy(_ context.Context, from store.Object, key string) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	data, there := s.objects[from.Key]
	if s.away {
		return errStoreAway
	}
	if !there {
		return retry.Permanent(fs.ErrNotExist)
	}
	s.objects[key] = data
	return nil
}

func versionOf(data []byte) store.Version { return store.Version(fmt.Sprint("v", string(data))) }

func (s *memoryStore) Get(_ context.Context, key string, _ store.Span) (store.Content, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	data, there := s.objects[key]
	if s.away {
		return store.Content{}, errStoreAway
	}
	if !there {
		return store.Content{}, retry.Permanent(fs.ErrNotExist)
	}
	return store.Content{ReadCloser: io.NopCloser(bytes.NewReader(data)), Version: versionOf(data), Size: int64(len(data))}, nil
}

func (s *memoryStore) Delete(_ context.Context, key string, _ store.Version) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.away {
		return errStoreAway
	}
	delete(s.objects, key)
	return nil
}

func (s *memoryStore) DeleteAll(ctx context.Context, keys []string) error {
	return store.DeleteEach(ctx, s, keys)
}

func (s *memoryStore) Scan(_ context.Context, prefix string, visit func(store.Object)) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.away {
		return errStoreAway
	}
	for _, key := range slices.Sorted(maps.Keys(s.objects)) {
		if strings.HasPrefix(key, prefix) {
			visit(store.Object{Key: key, Size: int64(len(s.objects[key])) + s.sizes[key]})
		}
	}
	return nil
}

// content returns a file of a generation, whose objects are below a key.
func (s *memoryStore) content(below string, e checkpoint.Entry) (content string, err error) {
	if s.away && len(e.Pieces) > 0 {
		return "", errStoreAway
	}
	for _, piece := range e.Pieces {
		object := s.objects[below+"data/"+piece.Object]
		if int64(len(object)) < piece.Offset+piece.Size || fmt.Sprintf("%x", sha256.Sum256(object[piece.Offset:][:piece.Size])) != piece.SHA256 {
			return "", fmt.Errorf("%w: an object of %q is not whole", checkpoint.ErrDamaged, e.Path)
		}
		content += string(object[piece.Offset:][:piece.Size])
	}
	return content, nil
}

// numbers returns those of the generations, newest first.
func (s *memoryStore) numbers() []int { return expect.Must(s.inspect().Numbers(context.Background())) }

// read returns a generation with the files that it gives a new member.
func (s *memoryStore) read(number int) (g *checkpoint.Generation, files map[string]string, err error) {
	g, err = s.inspect().Generation(context.Background(), number)
	if err != nil {
		return nil, nil, err
	}
	files, err = s.files(g)
	return g, files, err
}

func (s *memoryStore) newestFiles() map[string]string {
	_, files, _ := s.read(checkpoint.Newest(s.numbers()))
	return files
}

// readPin returns the files of a pin.
func (s *memoryStore) readPin(name string) (files map[string]string, err error) {
	_, _, err = s.inspect().Use(context.Background(), location.Choice{Pin: name}, func(_ checkpoint.Place, g *checkpoint.Generation) (err error) {
		files, err = s.files(g)
		return err
	})
	return files, err
}

func (s *memoryStore) files(g *checkpoint.Generation) (files map[string]string, err error) {
	files = map[string]string{}
	for _, e := range slices.Backward(g.Entries) {
		if e.Kind == checkpoint.File {
			files[e.Path], err = s.content(checkpointKey, e)
			if err != nil {
				return nil, err
			}
		}
	}
	return files, nil
}

func manifestKey(number int) string {
	return fmt.Sprintf("%sgenerations/%08d.json", checkpointKey, number)
}

var objectName = regexp.MustCompile(`\d{8}-[a-z0-9]{26}`)

// withoutRandomNames leaves out of a text what no seed decides.
func (*memoryStore) withoutRandomNames(text string) string {
	return objectName.ReplaceAllString(text, "OBJECT")
}
