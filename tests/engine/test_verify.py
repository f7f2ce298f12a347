from mmlabelcheck.core.report import Finding, Fix
from mmlabelcheck.engine.fix_verdicts import Diagnosis, verify


def test_a_step_that_two_findings_share_is_named_once():
    def resize(rule, key):
        return Finding(rule, 'error', '', fixes=(Fix('give the model 21 classes', {key: 21}),))

    def diagnose(patch):
        return Diagnosis([] if 'second' in patch else [resize('head-too-large', 'second')])

    finding = resize('head-too-small', 'first')
    fix = verify(finding.fixes[0], finding, Diagnosis([finding]), diagnose)
    assert (fix.summary, fix.patch) == ('give the model 21 classes', {'first': 21, 'second': 21})
