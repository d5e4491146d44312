package kubeconfig

import (
	"cmp"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/nodeinit/nodeinit/pkg/api"
)

func authorityOf(cluster *yaml.Node) string {
	return at(at(cluster, "cluster"), "certificate-authority-data").Value
}

// isFormer reports whether an entry is of the same cluster as a fresh one, from before a rotation.
func isFormer(old, fresh *yaml.Node) bool {
	ca, _ := base64.StdEncoding.DecodeString(authorityOf(old)) // What is unreadable matches nothing.
	digests := at(at(named(at(fresh, "cluster"), "extensions", api.FormerCAsExtension), "extension"), "digests")
	return slices.ContainsFunc(digests.Content, func(digest *yaml.Node) bool { return digest.Value == api.DigestOfCA(ca) })
}

func userOf(entry *yaml.Node) string {
	text, _ := base64.StdEncoding.DecodeString(at(at(entry, "user"), "client-certificate-data").Value) // What is unreadable is nobody's.
	if block, _ := pem.Decode(text); block != nil {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			return cert.Subject.CommonName
		}
	}
	return ""
}

// Refresh gives a fresh kubeconfig's CA and credential to the contexts in a file that have the same user from before a rotation.
func Refresh(path string, fresh []byte) (changed bool, _ error) {
	return editIf(path, func(existing []byte) ([]byte, bool, error) { return refresh(existing, fresh) })
}

func refresh(existing, fresh []byte) (_ []byte, changed bool, _ error) {
	added, freshErr := parse(fresh)
	document, err := parse(existing)
	if err = cmp.Or(err, freshErr); err != nil || document == nil || added == nil {
		return existing, false, err
	}
	file, ours := document.Content[0], added.Content[0]
	name := at(ours, "current-context").Value
	ourCluster, ourUser := named(ours, "clusters", name), named(ours, "users", name)
	var clusters []*yaml.Node
	for _, entry := range at(file, "contexts").Content {
		cluster, user := named(file, "clusters", at(at(entry, "context"), "cluster").Value), named(file, "users", at(at(entry, "context"), "user").Value)
		if isFormer(cluster, ourCluster) && userOf(user) != "" && userOf(user) == userOf(ourUser) {
			update(at(user, "user"), at(ourUser, "user"))
			clusters = append(clusters, cluster)
		}
	}
	for _, cluster := range clusters {
		at(at(cluster, "cluster"), "certificate-authority-data").Value = authorityOf(ourCluster)
	}
	text, err := encode(document)
	return text, len(clusters) > 0, err
}
