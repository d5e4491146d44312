package charts

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// largestRecord bounds what one record can make the daemon hold.
const largestRecord = 32 << 20

// chartID is from a chart's Chart.yaml.
type chartID struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// decodeRecord reads a revision as Helm stores it: JSON in gzip in base64.
func decodeRecord[T any](data []byte) (record T, _ error) {
	text, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(data)))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(text, largestRecord)).Decode(&record)
	}
	if err != nil {
		return record, fmt.Errorf("read Helm's record of the release: %w", err)
	}
	return record, nil
}

func chartOf(data []byte) (chartID, error) {
	record, err := decodeRecord[struct {
		Chart struct {
			Metadata chartID `json:"metadata"`
		} `json:"chart"`
	}](data)
	return record.Chart.Metadata, err
}

// asFailed does to a record what Helm does when it has the time to. It has no command for that.
func asFailed(data []byte) ([]byte, error) {
	record, err := decodeRecord[map[string]json.RawMessage](data)
	if err != nil {
		return nil, err
	}
	var info map[string]any
	if json.Unmarshal(record["info"], &info) != nil || info == nil {
		return nil, errors.New("the record of the release has no status")
	}
	info["status"], info["description"] = "failed", "Cut short by a restart or a change of leader"
	record["info"], _ = json.Marshal(info) // It came from JSON.
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	err = errors.Join(json.NewEncoder(writer).Encode(record), writer.Close())
	return base64.StdEncoding.AppendEncode(nil, packed.Bytes()), err
}
