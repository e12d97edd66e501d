package s3

import (
	"errors"
	"net/http"
	"regexp"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/smithy-go"
)

func (b *driver) Explain(err error) (status int, noBucket bool) {
	if answer, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		status = answer.HTTPStatusCode()
	}
	switch code, _ := codeOf(err); code {
	case "NoSuchBucket":
		return status, true
	case "NotImplemented":
		return http.StatusNotImplemented, false
	case "ExpiredToken":
		if b.renews {
			return http.StatusServiceUnavailable, false
		}
		return http.StatusUnauthorized, false
	// S3 gives these a 4xx status, although a new attempt cures them.
	case "RequestTimeout", "IncompleteBody", "NoSuchUpload", "InvalidPart", "OperationAborted", "ConditionalRequestConflict":
		return http.StatusServiceUnavailable, false
	}
	return status, false
}

var (
	virtualHostsOnly = regexp.MustCompile(`(?i)PathStyle|SecondLevelDomainForbidden|virtual[- ]host`)
	wrongRegion      = regexp.MustCompile(`(?i)region.*(wrong|invalid|not valid)|InvalidRegion`)
	md5Demand        = regexp.MustCompile(`(?i)Content-?MD5`)
	conditionHeader  = regexp.MustCompile(`(?i)If-(None-)?Match|conditional`)
)

// Advise implements bucket.Adviser.
func (b *driver) Advise(err error) string {
	switch code, message := codeOf(err); {
	case virtualHostsOnly.MatchString(code+" "+message) && b.client.Options().UsePathStyle:
		return "the store wants the bucket in the host name; add ?use_path_style=false to the URL"
	case wrongRegion.MatchString(code + " " + message):
		return "the store does not take the region " + b.client.Options().Region + "; add ?region=… to the URL"
	}
	return ""
}

func codeOf(err error) (code, message string) {
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return answer.ErrorCode(), answer.ErrorMessage()
	}
	return "", ""
}

func asksForMD5(err error) bool {
	code, message := codeOf(err)
	return md5Demand.MatchString(code + " " + message)
}

// refusesCondition reports whether a store does not know the header of a condition.
func (b *driver) refusesCondition(err error) bool {
	status, _ := b.Explain(err)
	_, message := codeOf(err)
	return status == http.StatusNotImplemented || (status == http.StatusBadRequest && conditionHeader.MatchString(message))
}
