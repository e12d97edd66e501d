package podapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/plan/facts"
)

const (
	// requestTime keeps a slow sender from holding on to memory.
	requestTime = 20 * time.Second
	// A pod sends one request for each Secret. The rates leave room for that and for retries.
	podRate, podBurst = 1, 32
	// Each request costs the API server a TokenReview. No namespace can use up another's share.
	namespaceRate, namespaceBurst = 200, 400
)

// refusal is an error with its HTTP status. The sidecar retries 401, 429 and 5xx, and nothing else.
type refusal struct {
	status int
	error
}

var errTooMany = refusal{http.StatusTooManyRequests, errors.New("too many requests")}

// forPods returns a handler that finds out which pod is calling, and then answers it.
func forPods[T any](live client.Client, cached client.Reader, audience string, answer func(context.Context, *corev1.Pod, io.Reader) (T, error)) http.Handler {
	callers := &callers{live: live, cached: cached, audience: audience, limiters: lru.New(4096)}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTime)
		defer cancel()
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(requestTime)) // every real server can
		var result T
		pod, err := callers.authenticate(ctx, r)
		if err == nil {
			result, err = answer(ctx, pod, r.Body)
		}
		if refused, ok := errors.AsType[refusal](err); ok {
			http.Error(w, err.Error(), refused.status)
		} else if apierrors.IsInvalid(err) {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		} else if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(result) // a sidecar that misses the answer asks again
		}
	})
}

func decode[T any](body io.Reader, limit int64, whenLarger string) (value T, err error) {
	err = json.NewDecoder(http.MaxBytesReader(nil, io.NopCloser(body), limit)).Decode(&value)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return value, refusal{http.StatusRequestEntityTooLarge, errors.New(whenLarger)}
	}
	if _, malformed := errors.AsType[*json.SyntaxError](err); malformed {
		return value, refusal{http.StatusBadRequest, err}
	}
	return value, err
}

type callers struct {
	// live must not be a cache: a pod that has gone must be seen to have gone.
	live     client.Client
	cached   client.Reader
	audience string
	limiters *lru.Cache
}

// claims is what a token says of its pod. Until the token has been reviewed, anybody may have written it.
type claims struct {
	jwt.RegisteredClaims
	Kubernetes struct {
		Namespace string `json:"namespace"`
		Pod       struct {
			Name string    `json:"name"`
			UID  types.UID `json:"uid"`
		} `json:"pod"`
	} `json:"kubernetes.io"`
}

// authenticate returns the live pod that the request's token is bound to.
func (c *callers) authenticate(ctx context.Context, r *http.Request) (*corev1.Pod, error) {
	if r.Method != http.MethodPost {
		return nil, refusal{http.StatusMethodNotAllowed, errors.New("use POST")}
	}
	errUnauthorized := refusal{http.StatusUnauthorized, errors.New("send a token that is bound to a running pod, for the audience " + c.audience)}
	// A forged token must not use up a namespace's rate limit. So it must first name a member and its UID, which only that namespace knows.
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	said := claims{}
	_, _, err := jwt.NewParser().ParseUnverified(token, &said)
	key := types.NamespacedName{Namespace: said.Kubernetes.Namespace, Name: said.Kubernetes.Pod.Name}
	uid := said.Kubernetes.Pod.UID
	var member corev1.Pod
	if err != nil || c.cached.Get(ctx, key, &member, client.UnsafeDisableDeepCopy) != nil || member.UID != uid {
		return nil, errUnauthorized
	}
	if !c.allow("pod "+string(uid), podRate, podBurst) || !c.allow(key.Namespace, namespaceRate, namespaceBurst) {
		return nil, errTooMany
	}

	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{c.audience}}}
	if err := c.live.Create(ctx, review); err != nil {
		return nil, fmt.Errorf("reviewing the token: %w", err)
	}
	user := review.Status.User
	isForThisRoute := review.Status.Authenticated && slices.Contains(review.Status.Audiences, c.audience)
	isOfNamespace := strings.HasPrefix(user.Username, "system:serviceaccount:"+key.Namespace+":")
	isBoundToPod := slices.Equal(user.Extra["authentication.kubernetes.io/pod-uid"], []string{string(uid)})
	if !isForThisRoute || !isOfNamespace || !isBoundToPod {
		return nil, errUnauthorized
	}

	// A token passes review for some seconds after its pod has gone, and the name may be another's by then.
	var pod corev1.Pod
	if err := c.live.Get(ctx, key, &pod); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the pod: %w", err)
	}
	if pod.UID != uid || facts.NewPod(&pod, nil, "").Stopped() {
		return nil, errUnauthorized
	}
	return &pod, nil
}

func (c *callers) allow(who string, limit rate.Limit, burst int) bool {
	known, ok := c.limiters.Get(who)
	if !ok {
		known = rate.NewLimiter(limit, burst)
		c.limiters.Add(who, known)
	}
	return known.(*rate.Limiter).Allow()
}
