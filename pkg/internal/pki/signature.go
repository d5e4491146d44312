package pki

import (
	"crypto/sha256"
	"crypto/x509"

	lru "github.com/hashicorp/golang-lru/v2"
)

// signing is a question that always has the same answer: did this signer sign this certificate?
type signing struct{ signer, certificate [sha256.Size]byte }

// answers spares the CPU: the same certificates are checked at each request and each convergence.
// It has room for two questions about each node of a large cluster.
var answers, _ = lru.New[signing, bool](4096) // Only a size below one fails.

func signedBy(cert *x509.Certificate, signer []byte, verify func() bool) bool {
	question := signing{sha256.Sum256(signer), sha256.Sum256(cert.Raw)}
	answer, known := answers.Get(question)
	if !known {
		answer = verify()
		answers.Add(question, answer)
	}
	return answer
}
