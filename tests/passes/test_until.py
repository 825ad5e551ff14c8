import convcost


def test_a_name_is_not_the_start_of_a_longer_one(spec):
    net = spec("stage1: conv(4, 1, bias=false)", "stage10: conv(8, 1, bias=false)")
    assert convcost.analyze(net, until="stage1").params == 3 * 4
