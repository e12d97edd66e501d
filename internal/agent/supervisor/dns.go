package supervisor

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const resolverFile = "/etc/resolv.conf"

var nameServerLine = regexp.MustCompile(`(?m)^nameserver\s+(\S+)`)

// nameServer returns the address of the pod's first.
func nameServer() (string, error) {
	config, err := os.ReadFile(resolverFile)
	found := nameServerLine.FindSubmatch(config)
	if found == nil {
		return "", errors.Join(errors.New("the pod has no DNS server"), err)
	}
	return net.JoinHostPort(string(found[1]), "53"), nil
}

// resolvesTo reports whether a name has this address and no other. It asks the server itself,
// since a resolver would answer for the pod's own name from /etc/hosts.
func resolvesTo(ctx context.Context, server, name, address string) bool {
	ip, _ := netip.ParseAddr(address) // no answer equals one that is invalid
	question := dnsmessage.Question{Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}
	question.Name, _ = dnsmessage.NewName(strings.TrimSuffix(name, ".") + ".")
	if ip.Is6() {
		question.Type = dnsmessage.TypeAAAA
	}
	answers, _ := ask(ctx, server, question)
	if len(answers) != 1 {
		return false
	}
	switch answer := answers[0].Body.(type) {
	case *dnsmessage.AResource:
		return ip == netip.AddrFrom4(answer.A)
	case *dnsmessage.AAAAResource:
		return ip == netip.AddrFrom16(answer.AAAA)
	}
	return false
}

// serverReplies asks for a name of the cluster's own, which needs no other server.
func serverReplies(ctx context.Context, server, name string) bool {
	question := dnsmessage.Question{Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}
	question.Name, _ = dnsmessage.NewName(strings.TrimSuffix(name, ".") + ".") // the controller made it
	_, replied := ask(ctx, server, question)
	return replied
}

// ask takes any failure for no reply, since the question is asked again.
func ask(ctx context.Context, server string, question dnsmessage.Question) (answers []dnsmessage.Resource, replied bool) {
	const answerTime, maxAnswer = 2 * time.Second, 512
	query := dnsmessage.Message{Header: dnsmessage.Header{ID: uint16(time.Now().UnixNano()), RecursionDesired: true}, Questions: []dnsmessage.Question{question}}
	packed, badName := query.Pack()
	connection, err := (&net.Dialer{}).DialContext(ctx, "udp", server)
	if err != nil {
		return nil, false
	}
	defer connection.Close()
	_, err = connection.Write(packed)
	if errors.Join(badName, err, connection.SetReadDeadline(time.Now().Add(answerTime))) != nil {
		return nil, false
	}
	var answer dnsmessage.Message
	buffer := make([]byte, maxAnswer)
	if n, err := connection.Read(buffer); err != nil || answer.Unpack(buffer[:n]) != nil || answer.ID != query.ID {
		return nil, false
	}
	return answer.Answers, true
}
