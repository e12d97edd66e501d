package s3

import (
	"net/http"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"

	"jobwire.io/jobwire/test/expect"
)

// What needs a server is in the conformance suite of package drivers.

func TestAKeyThatS3WouldChangeIsEscapedAndComesBack(t *testing.T) {
	for key, want := range map[string]string{"a/b c%#": "a/b c%#", "a\nb": "a__0xa__b"} {
		expect.Equal(t, *escapeKey(key), want)
		expect.Equal(t, unescapeKey(want), key)
	}
}

func TestAnETagIsOneVersionWithAndWithoutItsQuotes(t *testing.T) {
	expect.Equal(t, versionOf(new("abc")), versionOf(new(`"abc"`)))
}

func TestAnErrorsCodeOutranksItsStatus(t *testing.T) {
	for _, c := range []struct {
		code             string
		renews, noBucket bool
		status           int
	}{
		{code: "NoSuchBucket", noBucket: true},
		{code: "NotImplemented", status: http.StatusNotImplemented},
		{code: "ExpiredToken", status: http.StatusUnauthorized},
		{code: "ExpiredToken", renews: true, status: http.StatusServiceUnavailable},
		{code: "ConditionalRequestConflict", status: http.StatusServiceUnavailable},
	} {
		status, noBucket := (&driver{renews: c.renews}).Explain(&smithy.GenericAPIError{Code: c.code})
		expect.Equal(t, status, c.status)
		expect.Equal(t, noBucket, c.noBucket)
	}
}

func TestAWrongAddressGetsItsFix(t *testing.T) {
	b := &driver{client: s3.New(s3.Options{Region: "us-east-1", UsePathStyle: true})}
	for code, want := range map[string]string{
		"SecondLevelDomainForbidden": "the store wants the bucket in the host name; add ?use_path_style=false to the URL",
		"InvalidRegion":              "the store does not take the region us-east-1; add ?region=… to the URL",
		"AccessDenied":               "",
	} {
		expect.Equal(t, b.Advise(&smithy.GenericAPIError{Code: code}), want)
	}
}

func TestWhichEndpointsRefuseTheBucketInThePath(t *testing.T) {
	for endpoint, want := range map[string]bool{"https://cwobject.com": true, "https://oss-cn.ALIYUNCS.com:443/": true, "http://minio:9000": false, "https://notcwobject.com": false} {
		expect.Equal(t, refusesPathStyle.MatchString(endpoint), want)
	}
}
