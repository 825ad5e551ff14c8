"""The one table from torch's operators to rules.

A name outside aten starts with its namespace, and `{a,b}` lists spellings, as in a shell. An operator in place, such as
`add_`, goes by its plain name. One that torch tags as pointwise needs no entry.
"""

import re

from convcost.graph.ops import ACTIVATIONS
from convcost.readers.pytorch.rules import elementwise, layout, products, spatial
from convcost.readers.pytorch.rules.call import Rule

_WITH_PRODUCTS: dict[Rule, str] = {
    spatial.convolution: "conv{,_transpose}{1,2,3}d {,_,mkldnn_}convolution _convolution_mode",
    spatial.convolution_gradients: "convolution_backward",
    spatial.deformable_convolution: "torchvision::deform_conv2d",
    spatial.quantized_convolution: "quantized::conv{,_transpose}{1,2,3}d{,_relu,_add,_add_relu,_dynamic}",
    products.linear: "linear mkldnn_linear",
    products.quantized_linear: "quantized::linear{,_relu,_leaky_relu,_tanh}{,_dynamic,_dynamic_fp16}",
    products.matmul: """matmul mm bmm mv dot vdot _int_mm _scaled_mm quantized::matmul
        _sparse_mm _sparse_sparse_matmul hspmm""",
    products.matmuls: "_foreach_mm",
    products.matmul_and_add: "addmm addmv baddbmm addbmm _addmm_activation _sparse_addmm",
    products.grouped: "_grouped_mm _scaled_grouped_mm transformers::grouped_mm_fallback",
    products.distances: "cdist _cdist_forward _euclidean_dist",
    products.vector_products: "linalg_vecdot",
    products.bilinear: "bilinear",
    products.einsum: "einsum",
    products.attention: """scaled_dot_product_attention _scaled_dot_product_attention_math
        _scaled_dot_product_{flash,efficient,cudnn}_attention _scaled_dot_product_flash_attention_for_cpu""",
    products.recurrent: "{,quantized_}{lstm,gru} rnn_tanh rnn_relu",
}
_WITHOUT_PRODUCTS: dict[Rule, str] = {
    spatial.pool: "{,quantized_,quantized::,mkldnn_}{max,avg}_pool{1,2,3}d{,_with_indices}",
    spatial.adaptive_pool: "{,_,mkldnn_}adaptive_{avg,max}_pool{1,2,3}d",
    spatial.unfold: "im2col",
    spatial.upsample: "{,_}upsample_{nearest,nearest_exact,linear,bilinear,trilinear,bicubic,lanczos}{1,2,3}d{,_aa}",
    elementwise.norm: """{,native_,quantized::}{batch,layer,group,instance,rms}_norm
        quantized::batch_norm{1,2,3}d{,_relu} _native_batch_norm_legit{,_no_training}""",
    elementwise.softmax: "{,_}{,log_}softmax _safe_softmax quantized::softmax",
    elementwise.reduce: """mean sum nansum prod {,a,arg}{max,min} aminmax {var,std}{,_mean} any all logsumexp norm
        linalg_vector_norm {,nan}median mode kthvalue count_nonzero topk sort cum{sum,prod,max,min} logcumsumexp""",
    elementwise.write: "copy",
    elementwise.fresh_constant: """{,new_}{empty,zeros,ones,full}{,_like,_strided,_permuted} rand{,n,int,perm}{,_like}
        arange linspace logspace eye scalar_tensor tri{l,u}_indices {bartlett,blackman,hamming,hann,kaiser}_window
        fft_{,r}fftfreq _efficientzerotensor _empty_affine_quantized zero""",
    elementwise.pointwise: f"""{" ".join(ACTIVATIONS)} hardshrink softshrink _prelu_kernel log_sigmoid{{,_forward}}
        threshold masked_fill fill tri{{l,u}} floor_divide rsub bucketize complex polar uniform normal bernoulli
        native_dropout rrelu_with_noise __{{,r,i}}{{and,or,xor,lshift,rshift}}__
        {{,fake_}}quantize_per_{{tensor,channel}}{{,_dynamic}}
        fake_quantize_per_{{tensor,channel}}_affine{{,_cachemask}} dequantize int_repr _fused_moving_avg_obs_fq_helper
        fused_moving_avg_obs_fake_quant quantized::{{add,mul}}{{,_scalar}}{{,_relu}}
        quantized::{{hardswish,sigmoid,celu,elu,relu6,leaky_relu,prelu,dropout,threshold,clamp}}""",
    layout.same_values: """alias detach lift_fresh{,_copy} resolve_{conj,neg} _conj _neg_view
        requires_grad record_stream""",
    layout.copy: "clone _to_copy to_mkldnn _to_dense mkldnn_reorder_conv{2,3}d_weight",
    layout.reshape: """view _unsafe_view {,_mkldnn_}reshape _reshape_alias {,un}flatten {,un}squeeze
        view_as_{real,complex}""",
    layout.expand: "expand",
    layout.permute: "permute transpose t",
    layout.slice_: "slice",
    layout.split: "{,unsafe_}{split,split_with_sizes,chunk}",
    layout.select: "select unbind",
    layout.roll: "roll",
    layout.pad: "pad constant_pad_nd {reflection,replication}_pad{1,2,3}d",
    layout.concat: "cat quantized::cat{,_relu}",
    layout.stack: "stack",
    layout.shuffle: "{,native_}channel_shuffle pixel_{,un}shuffle",
    layout.embedding: "embedding quantized::embedding_{byte,4bit}",
    layout.rearrange: "index _unsafe_index index_select gather flip repeat glu",
}


def _spelt_out(name: str) -> list[str]:
    if match := re.search(r"\{(.*?)\}", name):
        return [each for part in match[1].split(",") for each in _spelt_out(name.replace(match[0], part, 1))]
    return [name]


RULES = {
    name: rule
    for rule, names in (_WITH_PRODUCTS | _WITHOUT_PRODUCTS).items()
    for pattern in names.split()
    for name in _spelt_out(pattern)
}
# Known to hold no products, though the field cannot follow them.
FREE = re.compile(
    r"index_(put|add|copy|fill|reduce)|_index_put_impl|_unsafe_index_put|scatter(_add|_reduce)?|\w+_scatter|put|take"
    r"|masked_select|nonzero(_static)?|_?unique\w*|repeat_interleave|searchsorted|bincount|histc|multinomial|one_hot"
    r"|as_strided|unfold|diagonal|diag_embed|trace|col2im|max_unpool\dd|fractional_max_pool\dd|grid_sampler(_\dd)?"
    r"|affine_grid_generator|_?embedding_bag\w*|embedding_renorm|_weight_norm\w*|renorm|resize|set|isin"
    r"|\w+_loss(\dd)?(_forward)?|binary_cross_entropy\w*|_assert\w+|_local_scalar_dense|equal|allclose|exponential"
    r"|random|rot90|block_diag|histogram|poisson|cauchy|log_normal|geometric|dist|_foreach_(?!\w*mm)\w+"
    r"|[a-z_]*[a-z]_copy|_pack_padded_sequence|_?fake_quantize\w+|_?upsample_\w+|segment_reduce"
    r"|_?sparse_(coo|csr|csc|compressed)_tensor\w*|_?(values|indices)|c?(row|col)_indices|_?coalesced?|_to_sparse\w*"
    r"|(\w+_pool\dd\w*|\w+_pad\dd|native_\w+_norm|_(log_)?softmax|select|slice|gelu|glu|hard\w+)_backward(_data)?"
    r"|unfold_backward|_is_(all|any)_true|_standard_gamma|_sample_dirichlet|binomial|range|resize_as|is_same_size"
    r"|_nested_\w+|_padded_dense_to_jagged_forward|_jagged_to_padded_dense_forward"
    r"|torchvision::(_?(ps_)?roi_(align|pool)|nms)"
)
