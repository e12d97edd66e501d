// Package publish stores secret:// outputs on behalf of pods, whose own accounts need no rights.
package publish

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/roster"
	"jobwire.io/jobwire/internal/wire"
)

const (
	// maxBody holds a full Secret in base64, and its keys.
	maxBody = 2 << 20
	// maxBodies bounds the memory that requests can take.
	maxBodies = 8
	// requestTime keeps a slow sender from holding one of those places.
	requestTime = 20 * time.Second
	// A pod sends one request for each Secret. The rates leave room for that and for retries.
	podRate, podBurst = 1, 32
	// Every request costs the API server a TokenReview, whoever sent it.
	totalRate, totalBurst = 200, 400
)

type handler struct {
	// live must not be a cache: a pod that has gone must be seen to have gone.
	live   client.Client
	total  *rate.Limiter
	byPod  *lru.Cache
	bodies chan struct{}
}

// New returns the handler for wire.PublishPath.
func New(live client.Client) http.Handler {
	return &handler{live: live, total: rate.NewLimiter(totalRate, totalBurst), byPod: lru.New(4096), bodies: make(chan struct{}, maxBodies)}
}

// refusal is an error with its HTTP status. The sidecar retries 401, 429 and 5xx, and nothing else.
type refusal struct {
	status int
	error
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), requestTime)
	defer cancel()
	receipt, err := h.publish(ctx, w, r)
	if refused, ok := errors.AsType[refusal](err); ok {
		http.Error(w, err.Error(), refused.status)
	} else if apierrors.IsInvalid(err) {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	} else {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(receipt) // a sidecar that misses the answer asks again
	}
}

func (h *handler) publish(ctx context.Context, w http.ResponseWriter, r *http.Request) (wire.Receipt, error) {
	if r.Method != http.MethodPost {
		return wire.Receipt{}, refusal{http.StatusMethodNotAllowed, errors.New("use POST")}
	}
	pod, err := h.authenticate(ctx, r)
	if err != nil {
		return wire.Receipt{}, err
	}
	select {
	case h.bodies <- struct{}{}:
		defer func() { <-h.bodies }()
	case <-ctx.Done():
		return wire.Receipt{}, ctx.Err()
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(requestTime)) // every real server can
	var publication wire.Publication
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&publication); err != nil {
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return wire.Receipt{}, refusal{http.StatusRequestEntityTooLarge, errors.New("a Secret holds at most 1 MiB")}
		}
		if _, malformed := errors.AsType[*json.SyntaxError](err); malformed {
			return wire.Receipt{}, refusal{http.StatusBadRequest, err}
		}
		return wire.Receipt{}, err
	}
	target, found := roster.Destinations(pod)[publication.Container]
	if !found || target.Scheme != location.Secret {
		return wire.Receipt{}, refusal{http.StatusForbidden, fmt.Errorf("the pod's spec names no Secret for a container %q", publication.Container)}
	}
	writer := roster.NewPod(pod, nil, "").Signal().Writer
	if writer == nil {
		return wire.Receipt{}, refusal{http.StatusForbidden, errors.New("the pod has not been released")}
	}
	name, err := (&series{client: h.live, namespace: pod.Namespace, target: target, writer: *writer}).add(ctx, publication.Files)
	return wire.Receipt{Secret: name}, err
}

// authenticate returns the live pod that the request's token is bound to.
func (h *handler) authenticate(ctx context.Context, r *http.Request) (*corev1.Pod, error) {
	unauthorized := refusal{http.StatusUnauthorized, errors.New("send a token that is bound to a running pod, for the audience " + wire.TokenAudience)}
	tooMany := refusal{http.StatusTooManyRequests, errors.New("too many requests")}
	token, found := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !found || token == "" {
		return nil, unauthorized
	}
	if !h.total.Allow() {
		return nil, tooMany
	}
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{wire.TokenAudience}}}
	if err := h.live.Create(ctx, review); err != nil {
		return nil, fmt.Errorf("reviewing the token: %w", err)
	}
	user := review.Status.User
	account, isAccount := strings.CutPrefix(user.Username, "system:serviceaccount:")
	names, uids := user.Extra["authentication.kubernetes.io/pod-name"], user.Extra["authentication.kubernetes.io/pod-uid"]
	if !review.Status.Authenticated || !slices.Contains(review.Status.Audiences, wire.TokenAudience) || !isAccount || len(names) != 1 || len(uids) != 1 {
		return nil, unauthorized
	}
	if !h.limiter(uids[0]).Allow() {
		return nil, tooMany
	}

	// A token passes review for some seconds after its pod has gone, and the name may be another's by then.
	namespace, _, _ := strings.Cut(account, ":")
	var pod corev1.Pod
	if err := h.live.Get(ctx, types.NamespacedName{Namespace: namespace, Name: names[0]}, &pod); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the pod: %w", err)
	}
	if string(pod.UID) != uids[0] || roster.NewPod(&pod, nil, "").Stopped() {
		return nil, unauthorized
	}
	return &pod, nil
}

func (h *handler) limiter(uid string) *rate.Limiter {
	if known, ok := h.byPod.Get(uid); ok {
		return known.(*rate.Limiter)
	}
	limiter := rate.NewLimiter(podRate, podBurst)
	h.byPod.Add(uid, limiter)
	return limiter
}
