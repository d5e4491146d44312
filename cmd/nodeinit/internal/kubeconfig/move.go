package kubeconfig

import (
	"cmp"
	"net/url"
)

// Move gives the clusters in a file that are at an old host the server of a fresh kubeconfig, if they have its CA.
func Move(path, oldHost string, fresh []byte) (moved bool, _ error) {
	return editIf(path, func(existing []byte) ([]byte, bool, error) { return move(existing, oldHost, fresh) })
}

func move(existing []byte, oldHost string, fresh []byte) (_ []byte, moved bool, _ error) {
	added, freshErr := parse(fresh)
	document, err := parse(existing)
	if err = cmp.Or(err, freshErr); err != nil || document == nil || added == nil || len(at(added.Content[0], "clusters").Content) == 0 {
		return existing, false, err
	}
	ours := at(at(added.Content[0], "clusters").Content[0], "cluster")
	for _, entry := range at(document.Content[0], "clusters").Content {
		cluster := at(entry, "cluster")
		server, err := url.Parse(at(cluster, "server").Value)
		if err == nil && server.Hostname() == oldHost && at(cluster, "certificate-authority-data").Value == at(ours, "certificate-authority-data").Value {
			at(cluster, "server").Value, moved = at(ours, "server").Value, true
		}
	}
	text, err := encode(document)
	return text, moved, err
}
