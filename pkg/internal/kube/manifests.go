package kube

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"text/template"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Manifests fills values into YAML templates, and returns their objects in order.
func Manifests[Values any](values Values, templates ...string) ([]*unstructured.Unstructured, error) {
	var text bytes.Buffer
	parsed, err := template.New("").Parse(strings.Join(templates, "---\n"))
	if err == nil {
		err = parsed.Execute(&text, values)
	}
	if err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(&text); ; {
		object := new(unstructured.Unstructured)
		if err := decoder.Decode(object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
}
