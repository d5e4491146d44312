apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: nodeinit-placement
webhooks:
  - name: placement.nodeinit.internal
    clientConfig: {{.ByPlatform}}
    {{- template "common"}}
    failurePolicy: Ignore
    {{- template "changes" .}}
  - name: edge.nodeinit.internal
    clientConfig: {{.ByEdge}}
    {{- template "common"}}
    failurePolicy: Ignore
    {{- template "changes" .}}
  # The release before places by platform at any path, so during an upgrade no namespace that opted out may reach it.
  # There, the controller lets in what asks for an edge node, and this entry is its way to a DaemonSet's template.
  - name: readmission.nodeinit.internal
    clientConfig: {{.ByEdge}}
    {{- template "common"}}
    failurePolicy: Ignore
    namespaceSelector:
      matchExpressions:
        - {key: "{{.OptOutLabel}}", operator: In, values: ["{{.OptOut}}"]}
    matchConditions:
      - name: from-the-controller-or-let-in-before
        expression: >-
          request.operation == 'UPDATE' && (request.options.?fieldManager.orValue('') == '{{.ReadmitManager}}' ||
          request.kind.kind == 'Pod' && !oldObject.spec.?tolerations.orValue([]).all(had, had in object.spec.?tolerations.orValue([])))
  # While the webhook is down, two things must wait: a change that would drop our additions to a template and so restart its
  # pods, and what no taint keeps off edge nodes. A DaemonSet's pods need not, as its template was judged.
  - name: required.placement.nodeinit.internal
    clientConfig: {{.ByEdge}}
    {{- template "common"}}
    failurePolicy: Fail
    matchConditions:
      - name: new-pod-or-template
        expression: >-
          request.kind.kind == 'Pod'
          ? request.operation == 'CREATE' && !object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'DaemonSet')
          : request.operation == 'CREATE' || object.spec.template != oldObject.spec.template
      - name: has-additions-or-tolerates-every-taint
        expression: >-
          request.operation == 'UPDATE' && request.kind.kind != 'Pod' &&
          object.spec.template.spec.containers == oldObject.spec.template.spec.containers &&
          oldObject.spec.template.?metadata.?annotations.orValue({}).exists(key, key in {{.Annotations}}) ||
          [request.kind.kind == 'Pod' ? object.spec : object.spec.template.spec].all(spec,
          spec.?tolerations.orValue([]).exists(t, t.?key.orValue('') == '' && t.?effect.orValue('') in ['', 'NoSchedule']) &&
          spec.?nodeName.orValue('') == '' &&
          !spec.?nodeSelector.orValue({}).exists(label, label in {{.DecidingLabels}}))
{{- define "common"}}
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    # Another webhook may add a container or a toleration.
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
      - {apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [CREATE, UPDATE]}
{{- end}}
{{- define "changes"}}
    namespaceSelector:
      matchExpressions:
        - {key: "{{.OptOutLabel}}", operator: NotIn, values: ["{{.OptOut}}"]}
    matchConditions:
      # An update of a pod matters only if it would take away what was added.
      - name: not-an-ordinary-update-of-a-pod
        expression: >-
          request.operation == 'CREATE' || request.kind.kind != 'Pod' ||
          object.spec.?affinity.orValue({}) != oldObject.spec.?affinity.orValue({}) ||
          object.spec.?nodeSelector.orValue({}) != oldObject.spec.?nodeSelector.orValue({}) ||
          !oldObject.spec.?tolerations.orValue([]).all(had, had in object.spec.?tolerations.orValue([]))
{{- end}}
