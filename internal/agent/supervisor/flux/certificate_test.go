package flux

import (
	"testing"

	"jobwire.io/jobwire/test/expect"
)

// The bytes are the test case of ZeroMQ's RFC 32.
func TestKeysAreWrittenAsZeroMQReadsThem(t *testing.T) {
	expect.Equal(t, z85([]byte{0x86, 0x4F, 0xD2, 0x6F, 0xB5, 0x59, 0xF7, 0x5B}), "HelloWorld")
}

func TestEachJobHasOneCertificateOfItsOwn(t *testing.T) {
	of := func(key string) string { return expect.Must(certificate([]byte(key))) }
	first := of("one")
	expect.Equal(t, []bool{of("one") == first, of("two") == first}, []bool{true, false})
}
