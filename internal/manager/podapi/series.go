package podapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"jobwire.io/jobwire/internal/job"
	"jobwire.io/jobwire/internal/location"
	"jobwire.io/jobwire/internal/protocol"
)

// format is the version of the way that output Secrets are stored.
const format = "1"

// series is the Secret NAME and its versions NAME-v1, NAME-v2 and so on.
type series struct {
	client    client.Client
	namespace string
	target    location.Location
	writer    protocol.Writer
}

// add stores files as the newest version, unless they already are, and returns that version's name.
// Of two racing writers, only one can create a version. Each step can be repeated after a crash.
func (s *series) add(ctx context.Context, files map[string][]byte) (name string, err error) {
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err = retry.OnError(retry.DefaultBackoff, lostRace, func() error {
		name, err = s.try(ctx, files)
		return err
	})
	return name, err
}

func (s *series) try(ctx context.Context, files map[string][]byte) (string, error) {
	head := &corev1.Secret{}
	if err := s.get(ctx, s.target.Bucket, head); client.IgnoreNotFound(err) != nil {
		return "", err
	}
	newest, exists, err := s.newest(ctx, head.ObjectMeta)
	if err != nil {
		return "", err
	}

	version := number(newest)
	if newest.Annotations[protocol.DigestAnnotation] != protocol.Digest(files) {
		if err := s.checkRivals(head.ObjectMeta, newest); err != nil {
			return "", err
		}
		version = version + 1
		exists = false
	}
	name := s.versionName(version)
	if !exists {
		if err := s.create(ctx, name, version, files); err != nil {
			return "", err
		}
	}
	if err := s.point(ctx, head, version, files); err != nil {
		return "", err
	}
	return name, s.prune(ctx, version)
}

// get reads one of the series' Secrets, and refuses one that is someone else's.
func (s *series) get(ctx context.Context, name string, secret *corev1.Secret) error {
	if err := s.client.Get(ctx, types.NamespacedName{Namespace: s.namespace, Name: name}, secret); err != nil {
		return err
	}
	if !s.owns(secret.ObjectMeta) {
		return refusal{http.StatusConflict, fmt.Errorf("the Secret %s exists and is not an output of jobwire's, so it was left alone; delete it, or choose another name", name)}
	}
	if written := secret.Annotations[protocol.FormatAnnotation]; written != format && written != "" {
		return refusal{http.StatusConflict, fmt.Errorf("the Secret %s has format %s and this release writes %s", name, written, format)}
	}
	return nil
}

func (s *series) label() string { return job.Hostname(s.target.Bucket) }

func (s *series) versionName(version int) string {
	return s.target.Bucket + "-v" + strconv.Itoa(version)
}

// version returns a version's metadata, or nil if the series has no such version. The manager may not list Secrets.
func (s *series) version(ctx context.Context, version int) (*metav1.ObjectMeta, error) {
	found := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
	err := s.client.Get(ctx, types.NamespacedName{Namespace: s.namespace, Name: s.versionName(version)}, found)
	if err != nil || !s.owns(found.ObjectMeta) || number(found.ObjectMeta) != version {
		return nil, client.IgnoreNotFound(err)
	}
	return &found.ObjectMeta, nil
}

// maxGap is how many absent versions in a row end a search, among those that were pruned or deleted.
const maxGap = 16

// newest returns the last version, or else the head, which lags behind after a crash and may have been deleted.
func (s *series) newest(ctx context.Context, head metav1.ObjectMeta) (newest metav1.ObjectMeta, isVersion bool, err error) {
	gap := 1
	if head.UID == "" && s.keep() > 0 {
		gap = maxGap
	}
	newest = head
	for next := max(number(head), 1); next <= number(newest)+gap; next++ {
		found, err := s.version(ctx, next)
		if err != nil {
			return newest, false, err
		}
		if found != nil {
			newest = *found
			isVersion = true
		}
	}
	return newest, isVersion, nil
}

func (s *series) owns(secret metav1.ObjectMeta) bool {
	return secret.Labels[job.ManagedByLabel] == job.Manager && secret.Labels[job.OutputLabel] == s.label()
}

// keep is zero if all versions are kept.
func (s *series) keep() int {
	keep, _ := strconv.Atoi(s.target.Parameters().Get("keep"))
	return keep
}

func number(secret metav1.ObjectMeta) int {
	version, _ := strconv.Atoi(secret.Annotations[protocol.VersionAnnotation]) // none is version 0
	return version
}

func (s *series) checkRivals(secrets ...metav1.ObjectMeta) error {
	for _, secret := range secrets {
		var author protocol.Author
		if json.Unmarshal([]byte(secret.Annotations[protocol.AuthorAnnotation]), &author) == nil && s.writer.Rival(author) {
			return refusal{http.StatusConflict, fmt.Errorf("the member %s has saved other content to %s; give each its own, as in secret://%[2]s-{member}", author.Member, s.target.Bucket)}
		}
	}
	return nil
}

func (s *series) fill(secret *corev1.Secret, name string, version int, files map[string][]byte) {
	secret.Namespace = s.namespace
	secret.Name = name
	secret.Type = corev1.SecretTypeOpaque
	secret.Data = files
	meta := &secret.ObjectMeta
	metav1.SetMetaDataLabel(meta, job.ManagedByLabel, job.Manager)
	metav1.SetMetaDataLabel(meta, job.OutputLabel, s.label())
	metav1.SetMetaDataAnnotation(meta, protocol.FormatAnnotation, format)
	metav1.SetMetaDataAnnotation(meta, protocol.VersionAnnotation, strconv.Itoa(version))
	metav1.SetMetaDataAnnotation(meta, protocol.DigestAnnotation, protocol.Digest(files))
	metav1.SetMetaDataAnnotation(meta, protocol.AuthorAnnotation, protocol.Encode(s.writer.Author))
}

func (s *series) create(ctx context.Context, name string, version int, files map[string][]byte) error {
	secret := &corev1.Secret{Immutable: new(true)}
	s.fill(secret, name, version, files)
	err := s.client.Create(ctx, secret)
	if apierrors.IsAlreadyExists(err) {
		if err := s.get(ctx, name, &corev1.Secret{}); err != nil {
			return err
		}
	}
	return err
}

// point makes NAME hold a version.
func (s *series) point(ctx context.Context, head *corev1.Secret, version int, files map[string][]byte) error {
	s.fill(head, s.target.Bucket, version, files)
	if head.UID == "" {
		return s.client.Create(ctx, head)
	}
	return s.client.Update(ctx, head)
}

func (s *series) prune(ctx context.Context, newest int) error {
	for version, absent := newest-s.keep(), 0; s.keep() > 0 && version > 0 && absent < maxGap; version-- {
		found, err := s.version(ctx, version)
		absent++
		if found != nil {
			absent = 0
			err = s.client.Delete(ctx, &corev1.Secret{ObjectMeta: *found}, client.Preconditions{UID: &found.UID})
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
