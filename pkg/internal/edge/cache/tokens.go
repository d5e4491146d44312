package cache

import (
	"bytes"
	"crypto/subtle"
	"encoding/json"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
)

// grant returns the token that an entry holds, and the UID of its pod.
func (e *entry) grant() (token, pod string) {
	var request authenticationv1.TokenRequest
	if e.Query.BodyHash == "" || json.Unmarshal(e.Body, &request) != nil || request.Spec.BoundObjectRef == nil {
		return "", ""
	}
	return request.Status.Token, string(request.Spec.BoundObjectRef.UID)
}

// callerWith knows only the tokens that the API gave to this node's pods. Without the uplink, nothing else could be checked.
func (s *store) callerWith(token string) caller {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, held := range s.slots {
		if held.entry == nil || token == "" {
			continue
		}
		if current, _ := held.grant(); subtle.ConstantTimeCompare([]byte(token), []byte(current))|subtle.ConstantTimeCompare([]byte(token), []byte(held.FormerToken)) == 1 {
			return caller(id)
		}
	}
	return stranger
}

// forgetDepartedPods drops the tokens of pods that are no longer the node's, and what was read with them.
func (s *store) forgetDepartedPods() {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := s.held()
	i := slices.IndexFunc(all, func(held *slot) bool {
		return held.Query.Caller == kubelet && held.Query.isOf("pods") && held.List != nil
	})
	if i < 0 {
		return
	}
	pods := all[i].answer()
	for _, held := range all {
		if _, pod := held.grant(); held.Query.BodyHash != "" && (pod == "" || !bytes.Contains(pods, []byte(`"uid":"`+pod+`"`))) {
			held.empty()
		}
	}
	for _, held := range s.held() {
		if token := s.slots[string(held.Query.Caller)]; !held.Query.Caller.isComponent() && (token == nil || token.entry == nil) {
			held.empty()
		}
	}
}
