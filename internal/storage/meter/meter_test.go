package meter

import (
	"bytes"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"jobwire.io/jobwire/test/expect"
)

func TestWhatAMeterShows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, m := New(t.Context())
		first, second := Begin(ctx, 3*block+5), Begin(ctx, 0)
		file := Source(ctx, bytes.NewReader(make([]byte, 3*block+5)), 3*block+5)
		for range 2 {
			expect.Must(io.Copy(io.Discard, io.NewSectionReader(file, 2*block, block+5)))
		}
		time.Sleep(2 * time.Second)
		expect.Equal(t, m.Read(time.Minute), nil)
		expect.Equal(t, m.Read(0).String(), "1.0 MiB of 3.0 MiB, at 512.0 KiB/s")
		first()
		second()
		expect.Equal(t, m.Read(0), nil)

		defer Begin(ctx, 0)()
		Add(ctx, 700)
		time.Sleep(time.Second)
		expect.Equal(t, m.Read(0).String(), "700 B, at 700 B/s")
	})
}
