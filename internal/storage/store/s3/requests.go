package s3

import (
	"context"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"jobwire.io/jobwire/internal/storage/store/bucket"
)

// continueThreshold spares a checkpoint's pieces the round trip of "Expect: 100-continue".
const continueThreshold = 8 << 20

func tune(o *s3.Options) {
	o.ContinueHeaderThresholdBytes = continueThreshold
	o.APIOptions = append(o.APIOptions, leaveEncodingUnsigned)
	if client, ok := o.HTTPClient.(*awshttp.BuildableClient); ok {
		o.HTTPClient = client.WithTransportOptions(bucket.Tune)
	}
}

// leaveEncodingUnsigned is for Cloud Storage's S3 endpoint and for proxies, which change the header Accept-Encoding on its way.
func leaveEncodingUnsigned(stack *middleware.Stack) error {
	const header, signing = "Accept-Encoding", "Signing"
	change := func(name string, do func(*smithyhttp.Request)) middleware.FinalizeMiddleware {
		return middleware.FinalizeMiddlewareFunc(name, func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
			do(in.Request.(*smithyhttp.Request))
			return next.HandleFinalize(ctx, in)
		})
	}
	if err := stack.Finalize.Insert(change("RemoveEncoding", func(r *smithyhttp.Request) { r.Header.Del(header) }), signing, middleware.Before); err != nil {
		return err
	}
	return stack.Finalize.Insert(change("RestoreEncoding", func(r *smithyhttp.Request) { r.Header.Set(header, "identity") }), signing, middleware.After)
}

// requestOption changes one request.
type requestOption = func(*s3.Options)

// withMD5IfNeeded sends a request, and sends it again with Content-MD5 if the store asks for that, as a bucket with Object Lock does.
// The others are spared a pass over the content.
func (b *driver) withMD5IfNeeded(send func(requestOption) error) error {
	if !b.needsMD5.Load() {
		if err := send(func(*s3.Options) {}); !asksForMD5(err) {
			return err
		}
		b.needsMD5.Store(true)
	}
	return send(s3.WithAPIOptions(smithyhttp.AddContentChecksumMiddleware))
}
